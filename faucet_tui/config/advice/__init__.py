"""Warnings about a config that is valid but will not do what its author hopes."""

"""Generates shop events, for demos and load."""

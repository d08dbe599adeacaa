"""Holds what the file connectors share."""

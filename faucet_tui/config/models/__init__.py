"""Defines the typed shape of a config, outside its connectors and transforms."""

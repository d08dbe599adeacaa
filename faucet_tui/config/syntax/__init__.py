"""Parses a config's text into a tree that knows where each value is written."""

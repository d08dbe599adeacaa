"""Reads and writes files of one JSON object a line."""

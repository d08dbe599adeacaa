"""Reads and writes delimited text files."""

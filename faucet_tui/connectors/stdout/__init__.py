"""Prints records on the process's own output."""

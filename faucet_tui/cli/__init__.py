"""One module per command: each parses flags and prints results."""

"""Has one module for each command, which parses flags and prints results."""

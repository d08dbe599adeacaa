"""Generated shop events, for demos and load."""

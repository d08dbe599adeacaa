"""Follows every pipeline of a folder, for the home screen, the header and quitting."""

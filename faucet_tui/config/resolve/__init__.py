"""Resolves what a config refers to: other files, a profile, params, variables and tokens."""

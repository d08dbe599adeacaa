"""Moves batches from a source to a sink, and commits watermarks by the numbered rules."""

"""Transforms each batch, and its schema, between the source and the sink."""

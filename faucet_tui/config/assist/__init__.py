"""Helps to write a config: completion, help, a starter and a JSON Schema, all made from the models."""

"""What helps to write a config: completion, help, a starter and a JSON Schema, all from the models."""

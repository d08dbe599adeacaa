"""YAML text becomes a typed config and positioned diagnostics."""

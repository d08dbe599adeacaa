"""A config in spate's own shape is checked in its own terms, then translated into ours."""

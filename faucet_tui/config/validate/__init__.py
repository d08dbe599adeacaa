"""Checks a config's tree against the models, and reports errors and warnings where they are written."""

"""The terminal console, a Textual app."""

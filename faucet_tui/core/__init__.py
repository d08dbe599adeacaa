"""Holds the primitives that every layer uses: errors, secrets, units, files and the config base class."""

"""Makes one tree of a config's files and its chosen profile."""

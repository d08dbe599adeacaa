"""Looking into a config on request: its first rows, its checks, and what it amounts to."""

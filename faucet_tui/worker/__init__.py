"""The process that owns a run: signals, log and control server."""

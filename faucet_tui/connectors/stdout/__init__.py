"""The process's own output."""

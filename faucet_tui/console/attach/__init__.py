"""The read-only Monitor of a process elsewhere."""

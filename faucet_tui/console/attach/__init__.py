"""The read-only Monitor of a remote process."""

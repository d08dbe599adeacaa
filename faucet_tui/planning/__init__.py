"""A range, a window and a time zone become units. Nothing here does I/O."""

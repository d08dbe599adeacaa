"""A range, a window and a time zone become units. The only I/O here is reading the ledger."""

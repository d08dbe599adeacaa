"""Reads dead letters back for `dlq list`, and sends them again for `dlq replay`."""

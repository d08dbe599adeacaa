"""Cuts a range into units. It only reads the ledger, and is all of `backfill` that the console imports."""

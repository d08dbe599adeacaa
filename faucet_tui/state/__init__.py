"""Stores positions, the backfill ledger, replay outcomes and locks, in SQLite or Postgres."""

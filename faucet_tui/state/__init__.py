"""Positions and the backfill ledger."""

"""Splits a range into windows. It only reads the ledger, and is all of `backfill` that the console imports.

In code a window is a "unit", as it is in the ledger and in `${backfill.unit}`. `Window` is its length.
"""

"""The Backfill tab: plan a range, launch it, and watch its windows."""

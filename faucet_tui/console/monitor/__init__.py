"""The Monitor tab: how a run is doing, and what is in its way."""

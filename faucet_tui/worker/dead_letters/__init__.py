"""Reads dead letters back, and replays, edits or discards them, for `faucet-tui dlq`."""

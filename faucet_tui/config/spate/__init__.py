"""Validates a config in spate's own shape and terms, then translates it into faucet-stream's shape."""

"""Watches a remote process through its Prometheus metrics."""

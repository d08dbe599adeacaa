"""A process elsewhere, as its Prometheus metrics show it."""

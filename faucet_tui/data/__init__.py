"""The batch, and the contracts that sources and sinks keep."""

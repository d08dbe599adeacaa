"""Inspects a pipeline's source and sinks without changing them, for `preview` and `doctor`."""

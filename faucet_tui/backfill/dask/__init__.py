"""Runs a plan's windows on a dask.distributed cluster."""

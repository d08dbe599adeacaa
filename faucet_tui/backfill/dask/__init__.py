"""Runs a plan's units on a dask.distributed cluster."""

"""Plans a backfill, and runs its units in a pool of processes or on Dask."""

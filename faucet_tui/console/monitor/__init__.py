"""The Monitor tab: a run's progress, partitions, errors and log."""

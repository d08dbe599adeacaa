"""One source and one sink for every SQL database. What differs between databases is in `dialects`."""

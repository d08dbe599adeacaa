"""PostgreSQL, read and written as the text of COPY."""

"""Inserts records into ClickHouse."""

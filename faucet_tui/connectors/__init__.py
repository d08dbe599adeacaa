"""A folder per system: config.py (pydantic only), source.py and sink.py."""

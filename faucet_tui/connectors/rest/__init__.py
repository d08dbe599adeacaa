"""The rest source: the pages of a JSON API."""

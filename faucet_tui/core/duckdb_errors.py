"""DuckDB's errors, as they are shown."""

import re


def message_of(error: Exception) -> str:
    """On one line, and without the excerpt of SQL."""
    return " ".join(re.split(r"\n+LINE \d+:", str(error))[0].split())

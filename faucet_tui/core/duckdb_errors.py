"""Formats DuckDB's errors for display."""

import re


def message_of(error: Exception) -> str:
    """Gives an error's message on one line, without the excerpt of SQL."""
    return " ".join(re.split(r"\n+LINE \d+:", str(error))[0].split())

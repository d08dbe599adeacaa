"""Keeps secrets out of everything that is shown or stored.

The set is process-wide on purpose: a driver's error may quote a password at any depth, and no caller
should need the config at hand to be safe.
"""

import json
import re
import threading
from urllib.parse import quote, unquote

MASK = "***"

_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+@")
_SHORT = 6

_lock = threading.Lock()
_known: set[str] = set()
_pattern: re.Pattern[str] | None = None


def register(secret: str) -> None:
    """From now on `scrub` hides `secret`, also as a URL, JSON or a repr would spell it."""
    global _pattern
    if not secret.strip():
        return
    spellings = {
        secret,
        quote(secret, safe=""),
        unquote(secret),
        json.dumps(secret)[1:-1],
        repr(secret)[1:-1],
    }
    with _lock:
        if spellings <= _known:
            return
        _known.update(spellings)
        _pattern = re.compile("|".join(_matcher(text) for text in sorted(_known, key=len, reverse=True)))


def scrub(text: str) -> str:
    """`text` without any registered secret, and without any password inside a URL."""
    if _pattern is not None:
        text = _pattern.sub(MASK, text)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text)


def forget() -> None:
    """Drop every registered secret."""
    global _pattern
    with _lock:
        _known.clear()
        _pattern = None


def _matcher(secret: str) -> str:
    # Hiding a very short secret inside other words would garble the text and so give it away.
    escaped = re.escape(secret)
    return rf"(?<![^\W_]){escaped}(?![^\W_])" if len(secret) < _SHORT else escaped

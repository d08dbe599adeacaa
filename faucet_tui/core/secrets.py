"""Keeps secrets out of everything that is shown or stored.

The set is process-wide on purpose: a driver's error may quote a password at any depth, and no caller
should need the config at hand to be safe.
"""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s/]+@")
_SHORT = 6

_lock = threading.Lock()
_known: set[str] = set()
_drafts: dict[object, set[str]] = {}
"""The secrets of the last draft, and of each that is being checked."""
_draft: ContextVar[object | None] = ContextVar("draft", default=None)
_LAST = "last"
_pattern: re.Pattern[str] | None = None


def register(secret: str) -> None:
    """From now on `scrub` hides `secret`, also as a URL, JSON or a repr would spell it."""
    if not secret.strip():
        return
    spellings = {
        secret,
        quote(secret, safe=""),
        quote_plus(secret),
        unquote(secret),
        json.dumps(secret)[1:-1],
        repr(secret)[1:-1],
    }
    with _lock:
        kept = _drafts.get(_draft.get(), _known)
        if not spellings <= kept:
            kept.update(spellings)
            _compile()


@contextmanager
def drafting() -> Iterator[None]:
    """For checking unsaved text: what is registered inside takes the place of the last draft's secrets.

    Otherwise each prefix of a password that is being typed would be hidden for ever.
    """
    draft = object()
    with _lock:
        _drafts[draft] = set()
    outer = _draft.set(draft)
    try:
        yield
    finally:
        _draft.reset(outer)
        with _lock:
            _drafts[_LAST] = _drafts.pop(draft, set())
            _compile()


def scrub(text: str) -> str:
    """`text` without any registered secret, and without any password inside a URL."""
    if (pattern := _pattern) is not None:
        text = pattern.sub(MASK, text)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", text)


def forget() -> None:
    """Drop every registered secret."""
    with _lock:
        _known.clear()
        _drafts.clear()
        _compile()


def _compile() -> None:
    global _pattern
    longest_first = sorted(_known.union(*_drafts.values()), key=lambda text: (-len(text), text))
    _pattern = re.compile("|".join(map(_matcher, longest_first))) if longest_first else None


def _matcher(secret: str) -> str:
    # Hiding a very short secret inside other words would garble the text and so give it away.
    escaped = re.escape(secret)
    return rf"(?<![^\W_]){escaped}(?![^\W_])" if len(secret) < _SHORT else escaped

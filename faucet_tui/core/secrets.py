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

# Reentrant, as a signal's handler may log while its thread is scrubbing.
_lock = threading.RLock()
_known: set[str] = set()
_drafts: dict[object, set[str]] = {}
"""The secrets of the last draft, and of each that is being checked."""
_draft: ContextVar[object | None] = ContextVar("draft", default=None)
_LAST = "last"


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
        _drafts.get(_draft.get(), _known).update(spellings)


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


def scrub(text: str) -> str:
    """`text` without any registered secret, and without any password inside a URL."""
    with _lock:
        known = _known.union(*_drafts.values())
    pieces, done = [], 0
    for start, end in sorted(place for secret in known if secret in text for place in _places(secret, text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", "".join(pieces) + text[done:])


def forget() -> None:
    """Drop every registered secret."""
    with _lock:
        _known.clear()
        _drafts.clear()


def _places(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Not by a regular expression, which takes seconds to compile for a long secret or for many."""
    start = text.find(secret)
    while start >= 0:
        end = start + len(secret)
        # Hiding a very short secret inside other words would garble the text and so give it away.
        if len(secret) >= _SHORT or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end
        start = text.find(secret, start + 1)

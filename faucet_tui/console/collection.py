"""Keeps the garbage collector out of the way of the first frame, and of keys."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_POSTPONED, _USUAL = 1_000_000, 700


def postpone_collection() -> None:
    """Before the imports: nearly all that starting up makes is there to stay."""
    gc.set_threshold(_POSTPONED)


def resume_collection() -> None:
    gc.set_threshold(_USUAL)


@contextmanager
def collection_postponed() -> Iterator[None]:
    """Around a thread's work that makes many objects. Each full collection would stop the screen too."""
    postpone_collection()
    try:
        yield
    finally:
        resume_collection()

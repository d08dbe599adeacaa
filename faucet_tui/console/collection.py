"""Keeps the garbage collector out of the way of the first frame, and of keys."""

import gc

_STARTING, _USUAL = 1_000_000, 700


def postpone_collection() -> None:
    """Before the imports: nearly all that starting up makes is there to stay."""
    gc.set_threshold(_STARTING)


def resume_collection() -> None:
    gc.set_threshold(_USUAL)

"""Hides, in a record from the middle of a chain, the values that a `hash` or `redact` of that chain covers.

Fields may be renamed, flattened or exploded on their way to it. So a copy of the record, with a marker for
each value, goes through the later transforms, and shows where each ends up. In doubt, a value is hidden.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.secrets import MASK
from faucet_tui.data.batch import Record
from faucet_tui.transforms.columns import RecordList
from faucet_tui.transforms.config import MaskingConfig
from faucet_tui.transforms.step import RecordStep, Step

_KEEP_FIELDS_IN_PLACE = ("filter", "cast")
"""These would reject a marker, and move no value."""
_MARKER = "\0marker "


class Masker:
    """Masks the records that have passed `earlier` steps, and have yet to pass `later` ones."""

    def __init__(self, earlier: Sequence[Step[Any]], later: Sequence[Step[Any]]) -> None:
        # `hash` with `into` leaves the clear value, for a later transform to drop.
        self._hides_dropped = any(getattr(step.config, "into", None) for step in earlier if _masks(step))
        last = max((at for at, step in enumerate(later) if _masks(step)), default=-1)
        traced = later if self._hides_dropped else later[: last + 1]
        self._steps = [step for step in traced if step.config.type_name not in _KEEP_FIELDS_IN_PLACE]
        self._opaque = not all(isinstance(step, RecordStep) or step.only_checks for step in self._steps)

    @property
    def note(self) -> str | None:
        if self._opaque:
            return "every value is hidden, as a query may pass any of them to a hash or redact"
        return f"values that a hash or redact covers are shown as {MASK}" if self._steps else None

    def __call__(self, record: Record) -> Record:
        if not self._steps:
            return record
        numbers = count()
        marked = {name: _marked(value, numbers) for name, value in record.items()}
        try:
            hidden = set(_markers(marked)) if self._opaque else self._covered(marked)
        except (FaucetError, RecursionError):
            hidden = set(_markers(marked))
        return {name: _masked(value, marked[name], hidden) for name, value in record.items()}

    def _covered(self, marked: Record) -> set[str]:
        hidden: set[str] = set()
        records = [marked]
        for step in self._steps:
            if _masks(step):
                hidden.update(_markers([one.get(name) for one in records for name in step.config.fields]))
            # A record that is dropped here has the same secrets as one that is not.
            records = step(RecordList(records)).records() or records
        if self._hides_dropped:
            hidden |= set(_markers(marked)) - set(_markers(records))
        return hidden


def _masks(step: Step[Any]) -> bool:
    return isinstance(step.config, MaskingConfig) and not step.only_checks


def _marked(value: Any, numbers: Iterator[int]) -> Any:
    if isinstance(value, dict) and value:
        return {key: _marked(item, numbers) for key, item in value.items()}
    if isinstance(value, list | tuple) and value:
        return [_marked(item, numbers) for item in value]
    return f"{_MARKER}{next(numbers)}"


def _markers(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _markers(item)
    elif isinstance(value, str) and value.startswith(_MARKER):
        yield value


def _masked(value: Any, marked: Any, hidden: set[str]) -> Any:
    # An object is hidden whole, as its keys may be data too.
    if hidden.issuperset(_markers(marked)):
        return MASK
    if isinstance(marked, dict):
        return {key: _masked(item, marked[key], hidden) for key, item in value.items()}
    if isinstance(marked, list):
        return [_masked(item, marker, hidden) for item, marker in zip(value, marked, strict=True)]
    # A cast may turn such text into fields, which no marker follows.
    holds_json = isinstance(value, str | bytes) and value.lstrip()[:1] in ("{", "[", b"{", b"[")
    return MASK if holds_json else value

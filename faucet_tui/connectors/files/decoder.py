"""Defines what a text format tells the file reader: where records end, and what they hold."""

from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import NamedTuple

from faucet_tui.core.sizes import MIB
from faucet_tui.data.batch import Batch
from faucet_tui.data.schema import UNKNOWN, Schema
from faucet_tui.data.source import BadRecord

RECORD_LIMIT = 16 * MIB
MOST_PARSED_SINGLY = 20_000
"""The most records that one piece looks at singly: a bad one takes far more memory than its text."""


class Piece(NamedTuple):
    """Holds the whole records at the front of some text."""

    size: int
    """Their length in bytes, never 0."""
    batch: Batch | None = None
    bad: Sequence[BadRecord] = ()


class Decoder(ABC):
    """Decodes one file. `text` is UTF-8 and may stop anywhere; `final` says that the file stops there too.

    A method returns None when it needs more text than it was given.
    """

    def __init__(self, path: str, batch_size: int | None) -> None:
        self._path = path
        self._batch_size = batch_size

    def begin(self, text: bytes, *, final: bool) -> int | None:
        """Reads what comes before the first record, and returns its length."""
        if not final and BOM_UTF8.startswith(text):
            return None
        return len(BOM_UTF8) if text.startswith(BOM_UTF8) else 0

    @property
    def schema(self) -> Schema:
        """Gives the columns of the file's records, as far as `begin` has found them."""
        return UNKNOWN

    @abstractmethod
    def cut(self, text: bytes, line: int, *, final: bool) -> Piece | None:
        """Decodes records from the front of `text`, which starts on `line`."""

    def place(self, line: int) -> str:
        return f"{self._path}, line {line:,}"


def wrong_encoding(encoding: str) -> str:
    return (
        f"this is not {encoding} text; set `encoding` to what the file was saved as, such as cp1252 or utf-16"
    )


def whole_lines(text: bytes, *, final: bool) -> int:
    """Measures the lines that are complete. One that ends the text in CR may yet get its LF."""
    if final:
        return len(text)
    after_feed = text.rfind(b"\n") + 1
    return max(after_feed, text.rfind(b"\r", after_feed, len(text) - 1) + 1)

"""The top of a CSV file: lines to skip, Excel's `sep=` line, the delimiter and the column names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.connectors.csv.grammar import COLUMN_LIMIT, Grammar, grammar_for, line_end, many
from faucet_tui.connectors.files.decoder import whole_lines, wrong_encoding
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import shorten
from faucet_tui.data.lines import count_lines

TOO_WIDE = f"this row has more than {COLUMN_LIMIT:,} cells, the limit; look for missing line breaks"
UNCLOSED = "a quote is never closed; close it, or set `quote` to a character that the file does not use"
STRAY = "a quote is not closed, or text follows the closing one; inside a quoted cell, write a quote twice"

_TITLE_ROWS = 10
_DELIMITERS = ",;\t|"
_SEP_LINE = re.compile(rb'("?)sep=([^\r\n\x00\x80-\xff])\1[,;\t]*(?:\r\n?|\n|\Z)', re.IGNORECASE)
_BLANK_LINES = re.compile(many(r"[ \t]*+(?:[\r\n]++|\Z)").encode())
_EMPTY_ROWS = re.compile(many(r"[ \t,;|]*+(?:[\r\n]++|\Z)").encode())


class Header(NamedTuple):
    size: int
    """Where the first row of data starts."""
    line: int
    grammar: Grammar
    names: list[str]
    spare: int = 0
    """How many of the last columns have no name, as when every line ends in a delimiter."""


def unnamed(index: int) -> str:
    return f"column_{index}"


class HeaderReader:
    """Reads one header from `text`, the start of a file."""

    def __init__(
        self, config: CsvSourceConfig, place: Callable[[int], str], text: bytes, *, final: bool
    ) -> None:
        self._config = config
        self._place = place
        self._text = text
        self._final = final
        self._end = whole_lines(text, final=final)
        self._start = 0

    def read(self, start: int) -> Header | None:
        """None if more text is needed, or the file ends with no header."""
        self._start, self._end = start, max(start, self._end)
        declared = self._skip_to_header()
        if self._start == self._end:
            return None
        if b"\0" in self._text[self._start : line_end(self._text, self._start, self._end)]:
            raise self._error(
                wrong_encoding(self._config.encoding) + " (or `compression`, if it is an archive)"
            )
        chosen = self._config.delimiter or declared
        splitting = [] if chosen else self._delimiters_at(self._start)
        if len(splitting) > 1:
            raise self._error(
                f"{' and '.join(map(repr, splitting))} each split this row; set `delimiter` to the right one"
            )
        grammar = grammar_for(chosen or "".join(splitting) or ",", self._config.quote)
        stop = grammar.record_end(self._text, self._start, self._end)
        if stop is None:
            unclosed = grammar.is_unclosed(self._text, self._start, self._end)
            if unclosed and not self._final:
                return None
            raise self._error(UNCLOSED if unclosed else STRAY)
        cells = self._cells(grammar, stop)
        self._refuse_title(grammar, cells, stop, guessed=not chosen)
        if not self._config.has_headers:
            return Header(self._start, self._line, grammar, [unnamed(index) for index in range(len(cells))])
        named = max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=len(cells))
        return Header(stop, self._line, grammar, self._names(cells), len(cells) - named)

    @property
    def _line(self) -> int:
        return count_lines(self._text, self._start) + 1

    def _error(self, message: str) -> FaucetError:
        return FaucetError(f"{self._place(self._line)}: {message}")

    def _skip_to_header(self) -> str | None:
        """Returns the delimiter that a `sep=` line declares."""
        declared = _SEP_LINE.match(self._text, self._start, self._end)
        for _ in range(max(self._config.skip_rows, bool(declared))):
            if self._start == self._end:
                break
            self._start = line_end(self._text, self._start, self._end)
        self._start = self._after_blanks(self._start)
        return declared[2].decode() if declared else None

    def _after_blanks(self, start: int) -> int:
        blanks = (_EMPTY_ROWS if self._config.has_headers else _BLANK_LINES).match(
            self._text, start, self._end
        )
        return blanks.end() if blanks else start

    def _delimiters_at(self, start: int) -> list[str]:
        """The usual delimiters that the row at `start` has outside quoted cells."""
        quote = re.escape(self._config.quote)
        enclosed = f"{quote}[^{quote}]*+{quote}"
        quoted = rf"(?<![^,;\t|\r\n\xbf]){enclosed}{many(enclosed)}"
        pattern = many(rf"{quoted}|[^{quote}\r\n]++|[^\r\n]")
        row = re.compile(pattern.encode()).match(self._text, start, self._end)
        bare = re.sub(quoted.encode(), b"", row[0], count=COLUMN_LIMIT + 1) if row else b""
        return [each for each in _DELIMITERS if each != self._config.quote and each.encode() in bare]

    def _cells(self, grammar: Grammar, stop: int) -> list[str]:
        try:
            cells = grammar.cells(self._text[self._start : stop].strip(b"\r\n").decode())
        except UnicodeDecodeError:
            raise self._error(wrong_encoding(self._config.encoding)) from None
        if len(cells) > COLUMN_LIMIT:
            raise self._error(TOO_WIDE)
        return cells

    def _refuse_title(self, grammar: Grammar, cells: list[str], stop: int, *, guessed: bool) -> None:
        """One lone cell above a row of several is a title, which a spreadsheet may pad with empty cells."""
        if any(cells[1:]) or (len(cells) > 1 and not self._config.has_headers):
            return
        below = self._first_wide_row(grammar, stop, any_delimiter=guessed and len(cells) == 1)
        if below is not None and (guessed or len(cells) > 1):
            otherwise = (
                "has one column, set `delimiter`" if len(cells) == 1 else "has no title, name its columns"
            )
            raise self._error(
                f"{shorten(cells[0], 40)!r} looks like a title above the table; set `skip_rows: "
                f"{count_lines(self._text, below)}` to pass over it or, if the file {otherwise}"
            )

    def _first_wide_row(self, grammar: Grammar, start: int, *, any_delimiter: bool) -> int | None:
        for _ in range(_TITLE_ROWS):
            start = self._after_blanks(start)
            stop = grammar.record_end(self._text, start, self._end) or line_end(self._text, start, self._end)
            row = self._text[start:stop].strip(b"\r\n").decode(errors="replace")
            if self._delimiters_at(start) if any_delimiter else any(grammar.cells(row)[1:]):
                return start
            start = stop
        return None

    def _names(self, cells: list[str]) -> list[str]:
        names = [
            unicodedata.normalize("NFC", cell.strip()) or unnamed(index) for index, cell in enumerate(cells)
        ]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise self._error(
                f"the header has {count} columns named {shorten(name, 40)!r}; rename them, "
                "or set `has_headers: false` if this row is data"
            )
        return names

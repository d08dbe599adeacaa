"""What is wrong in a config, and exactly where."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from faucet_tui.core.blocks import Severity
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable, shorten

Keys = tuple[str | int, ...]
"""The way from the top of a config to one of its values."""


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """Lines and columns count characters from 1, after any byte-order mark. The end is exclusive.

    `path` and `message` are one line each, with no secret and no control character.
    """

    severity: Severity
    code: str
    file: str
    line: int
    column: int
    end_line: int
    end_column: int
    path: str
    message: str

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.line}:{self.column}: {self.severity}: {self.message}"


class ConfigFile:
    """The text that spans point into."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text.removeprefix("\ufeff")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer(r"\r\n?|\n", self.text))]

    def position(self, index: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, index)
        return line, index - self._line_starts[line - 1] + 1

    def extent(self, start: int, end: int) -> tuple[int, int, int, int]:
        """The line and column of each end, as the author sees them."""
        return (*self.position(start), *self.position(end))

    def line(self, number: int) -> "Span":
        """A line without its ending."""
        start, end = [*self._line_starts[number - 1 : number + 1], len(self.text)][:2]
        return Span(self, start, start + len(self.text[start:end].rstrip("\r\n")))


class Span(NamedTuple):
    file: ConfigFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]


class Findings:
    """Collects the problems of one load."""

    def __init__(self) -> None:
        self._found: dict[tuple[Span, str], tuple[Severity, str, Keys]] = {}

    def add(self, span: Span, keys: Keys, code: str, message: str, severity: Severity = "error") -> None:
        # An alias repeats a mistake that was written once.
        self._found.setdefault((span, message), (severity, code, keys))

    @property
    def failed(self) -> bool:
        return any(severity == "error" for severity, _, _ in self._found.values())

    def diagnostics(self) -> list[Diagnostic]:
        """In the order of the text. Asked for last, when every secret is known."""
        diagnostics = [
            Diagnostic(
                severity,
                code,
                str(span.file.path),
                *span.file.extent(span.start, span.end),
                _safe(dotted(keys)),
                _safe(message),
            )
            for (span, message), (severity, code, keys) in self._found.items()
        ]
        return sorted(diagnostics, key=lambda found: (found.file, found.line, found.column))


def dotted(keys: Keys) -> str:
    """`pipeline.sink.config.key[0]`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def _safe(text: str) -> str:
    return printable(shorten(scrub(text), 400))

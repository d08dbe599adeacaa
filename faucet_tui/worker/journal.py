"""A run's log: scrubbed of secrets, kept for snapshots, and passed on to the terminal."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

from faucet_tui.control.messages import LogLine
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable, shorten
from faucet_tui.worker.json_log import json_log

_KEPT_LINES = 1000
_LONGEST_LINE = 4000

about_row: ContextVar[str | None] = ContextVar("about_row", default=None)
"""Where a run has several rows: the one that this thread works for."""


def as_text(line: LogLine) -> str:
    return f"{time.strftime('%H:%M:%S', time.localtime(line.at))} {line.level:<7} {line.message}"


class Journal(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._lines: deque[LogLine] = deque(maxlen=_KEPT_LINES)
        self.count = 0

    def emit(self, record: logging.LogRecord) -> None:
        row, words = about_row.get(), shorten(scrub(self.format(record)), _LONGEST_LINE)
        message = printable(f"{scrub(row)}: {words}" if row else words, keep="\n")
        self.count += 1
        self._lines.append(line := LogLine(self.count, record.created, record.levelname, message))
        if collected := json_log():
            collected.entry(line.at, line.level, row and scrub(row), words)
        else:
            self._show(as_text(line))

    def after(self, number: int) -> list[LogLine]:
        return [line for line in self._lines.copy() if line.number > number]

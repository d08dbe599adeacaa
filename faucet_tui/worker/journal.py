"""A run's log: scrubbed of secrets, kept for snapshots, and passed on to the terminal."""

import logging
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

from faucet_tui.control.messages import LogLine
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable, shorten

_KEPT_LINES = 1000
_LONGEST_LINE = 4000

about_row: ContextVar[str | None] = ContextVar("about_row", default=None)
"""Where a run has several rows: the one that this thread works for."""


class Journal(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._lines: deque[LogLine] = deque(maxlen=_KEPT_LINES)
        self.count = 0

    def emit(self, record: logging.LogRecord) -> None:
        words = f"{row}: {self.format(record)}" if (row := about_row.get()) else self.format(record)
        message = printable(shorten(scrub(words), _LONGEST_LINE), keep="\n")
        self.count += 1
        self._lines.append(LogLine(self.count, record.created, record.levelname, message))
        self._show(
            f"{time.strftime('%H:%M:%S', time.localtime(record.created))} {record.levelname:<7} {message}"
        )

    def after(self, number: int) -> list[LogLine]:
        return [line for line in self._lines.copy() if line.number > number]

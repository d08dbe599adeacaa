"""Standard error as one JSON object a line, for a log collector."""

import io
import json
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import TextIO

from faucet_tui.core.secrets import scrub


class JsonLog(io.TextIOBase):
    """Stands in for sys.stderr, so that a summary, a warning or a last error is an object too.

    It is no terminal, so no progress bar is drawn on it.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._unfinished = ""
        self._turn = threading.RLock()
        self._names: dict[str, str | None] = {"pipeline": None, "run_id": None}

    def entry(self, at: float, level: str, row: str | None, message: str) -> None:
        fields = {"time": iso_time(at), "level": level.lower(), **self._names, "row": row, "message": message}
        # A collector that has gone away is no reason to stop moving rows.
        with self._turn, suppress(OSError):
            self._stream.write(json.dumps(fields) + "\n")
            self._stream.flush()

    def write(self, text: str) -> int:
        with self._turn:
            self._unfinished += text
            if self._unfinished.endswith("\n"):
                self._finish()
        return len(text)

    def fileno(self) -> int:
        return self._stream.fileno()

    def _finish(self) -> None:
        words, self._unfinished = scrub(self._unfinished.strip()), ""
        level, colon, rest = words.partition(": ")
        if colon and level.lower() in ("error", "warning"):
            self.entry(time.time(), level, None, rest)
        elif words:
            self.entry(time.time(), "info", None, words)


def iso_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


def log_as_json() -> None:
    sys.stderr = JsonLog(sys.stderr)


def json_log() -> JsonLog | None:
    stream: object = sys.stderr
    return stream if isinstance(stream, JsonLog) else None


def name_in_log(**names: str) -> None:
    """`pipeline` or `run_id`, once it is known."""
    if log := json_log():
        log._names |= {field: scrub(name) for field, name in names.items()}

"""Writes messages to standard error: as text, or as one JSON object a line for a log collector."""

import json
import logging
import sys
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable

log = logging.getLogger(__name__)


class JsonLog(logging.Handler):
    """Writes each log record or message to standard error as a JSON object."""

    def __init__(self) -> None:
        super().__init__()
        self._writing = threading.RLock()
        self.context: dict[str, str | None] = {"pipeline": None, "run_id": None}

    def emit(self, record: logging.LogRecord) -> None:
        self.entry(record.created, record.levelname, None, scrub(self.format(record)))

    def entry(self, at: float, level: str, row: str | None, message: str) -> None:
        fields = {
            "time": iso_time(at),
            "level": level.lower(),
            **self.context,
            "row": row,
            "message": message,
        }
        # A collector that has gone away is no reason to stop moving rows.
        with self._writing, suppress(OSError):
            sys.stderr.write(json.dumps(fields) + "\n")
            sys.stderr.flush()


_json_log: JsonLog | None = None


def log_as_json() -> None:
    """Switches the process to JSON for its log, its messages, Python's warnings and uncaught exceptions."""
    global _json_log
    _json_log = JsonLog()
    logging.getLogger().addHandler(_json_log)
    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, traceback: _log_uncaught(error)
    threading.excepthook = lambda failed: _log_uncaught(failed.exc_value)


def json_log() -> JsonLog | None:
    """Gives the JSON log, or None if standard error has text."""
    return _json_log


def set_log_context(**fields: str) -> None:
    """Adds `pipeline` or `run_id` to every later JSON object."""
    if _json_log:
        _json_log.context |= {field: scrub(value) for field, value in fields.items()}


def print_message(message: str, level: Literal["info", "warning", "error"] = "info") -> None:
    """Prints a summary, a warning or a last error to standard error, whatever the log level."""
    text = printable(message, keep="\n")
    if _json_log:
        _json_log.entry(time.time(), level, None, scrub(text))
    else:
        print(text if level == "info" else f"{level}: {text}", file=sys.stderr)


def iso_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


def _log_uncaught(error: BaseException | None) -> None:
    log.critical("internal error", exc_info=error)

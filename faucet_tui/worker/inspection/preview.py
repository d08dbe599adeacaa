"""`preview`: a source's first rows, under a time-out."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import counted, printable, shorten
from faucet_tui.data.batch import Record
from faucet_tui.data.configs import SourceConfig
from faucet_tui.transforms.config import TransformConfig
from faucet_tui.worker.inspection.sampling import IDLE_WAIT, MOST_BAD, Sample, Sampler

PATIENCE = 30.0

_MOST_LISTED = 10


class FirstRows(NamedTuple):
    records: list[Record]
    """As they were read: scrub them before showing them."""
    note: str
    warnings: list[str]


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


def first_rows(
    source: SourceConfig,
    limit: int,
    window: str = "",
    patience: float = PATIENCE,
    transforms: Sequence[TransformConfig] = (),
) -> FirstRows:
    """Raises FaucetError. A call that hangs is left behind on its thread."""
    logged = _Warnings()
    logging.getLogger().addHandler(logged)
    try:
        sample = _sample(source, limit, patience, transforms)
    finally:
        logging.getLogger().removeHandler(logged)
    records = [record for batch in sample.batches for record in batch.records()]
    warnings = [*logged.lines[:_MOST_LISTED], *_about_bad(sample)]
    note = ", ".join(filter(None, (_origin(source, sample, len(records)), window)))
    if sample.gave_up or (sample.rows_read and not records and not sample.bad):
        note += f"; the transforms keep no {'more ' if records else ''}rows of the first {sample.rows_read:,}"
    if sample.idle:
        note += f"; nothing {'more ' if records else ''}came within {format_duration(IDLE_WAIT)}"
    return FirstRows(records, safe(note), list(map(safe, warnings)))


def safe(words: str) -> str:
    """One line that may be shown."""
    return printable(shorten(scrub(words), 1000))


def _sample(
    source: SourceConfig, limit: int, patience: float, transforms: Sequence[TransformConfig]
) -> Sample:
    sampler = Sampler(source, limit, transforms)
    outcome: Future[None] = Future()

    def read() -> None:
        try:
            sampler.open()
            sampler.read()
        except Exception as error:
            sampler.close()
            outcome.set_exception(FaucetError(explain(error)))
        else:
            sampler.close()
            outcome.set_result(None)

    reading = threading.Thread(target=read, name="preview", daemon=True)
    reading.start()
    try:
        outcome.result(patience)
    except TimeoutError:
        raise FaucetError(
            f"{source.describe()} did not give its first rows within {format_duration(patience)}; "
            "`faucet-tui doctor` tells a slow query from a server that does not answer"
        ) from None
    finally:
        if not outcome.done():
            sampler.interrupt()
            reading.join(1)
    return sampler.sample


def _origin(source: SourceConfig, sample: Sample, rows: int) -> str:
    words = f"{counted(rows, 'row') if rows else 'no rows'} from {source.describe()}"
    named = sample.partitions
    if not named or named == ["query"] or words.endswith(f" {named[0]}"):
        return words
    more = f" and {len(named) - 3:,} more" if len(named) > 3 else ""
    return f"{words} ({', '.join(named[:3])}{more})"


def _about_bad(sample: Sample) -> list[str]:
    lines = [f"{bad.place}: {bad.reason}" for bad in sample.bad[:_MOST_LISTED]]
    if len(sample.bad) >= MOST_BAD:
        lines.append(f"stopped after {len(sample.bad):,} bad records")
    elif len(sample.bad) > _MOST_LISTED:
        lines.append(f"and {counted(len(sample.bad) - _MOST_LISTED, 'more bad record')}")
    return lines

"""What a backfill will do: a config and a request, checked and cut into units."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar
from zoneinfo import ZoneInfo

from faucet_tui.config.clock import UnitSpan
from faucet_tui.config.loading import Loaded
from faucet_tui.config.pipeline import Pipeline
from faucet_tui.config.settings import MAX_CONCURRENCY
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.secrets import scrub
from faucet_tui.core.windows import Window, parse_window, parse_zone
from faucet_tui.planning import refusals, remarks
from faucet_tui.planning.moments import format_moment, parse_moment
from faucet_tui.planning.units import clock_of, cut

_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class Request:
    """The flags or the form, as typed. None stands for the config's default."""

    start: str
    end: str
    window: str | None = None
    concurrency: int | None = None
    timezone: str | None = None

    def flags(self) -> list[str]:
        values = {
            "--from": self.start,
            "--to": self.end,
            "--window": self.window,
            "--concurrency": self.concurrency,
            "--timezone": self.timezone,
        }
        return [word for flag, value in values.items() if value is not None for word in (flag, str(value))]


@dataclass(frozen=True, slots=True)
class Plan:
    start: datetime
    """In `zone`, as `end` is."""
    end: datetime
    window: Window | None
    zone: ZoneInfo
    concurrency: int
    units: Sequence[UnitSpan]
    pipeline: Pipeline
    """As the first unit runs it."""
    warnings: list[str]
    notes: list[str]

    @property
    def descriptor(self) -> str:
        """The range, window and row, as faucet-stream spells them."""
        window = self.window and (str(self.window) if self.window.calendar else self.window.nominal_seconds)
        return f"time|{self.start.isoformat()}|{self.end.isoformat()}|{window or 'whole'}|{self.pipeline.row}"

    @property
    def destination(self) -> str:
        return scrub(self.pipeline.sink.describe())

    @property
    def ledger_id(self) -> str:
        """Its identity: the same range into another destination is another backfill."""
        identity = [self.pipeline.key, self.descriptor, self.zone.key, self.destination]
        return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def make_plan(loaded: Loaded, request: Request) -> Plan:
    """The plan, or a FaucetError that says why there can be none. Nothing is written."""
    if not loaded.valid:
        raise FaucetError("the config has errors; fix them first")
    defaults = loaded.backfill
    zone = defaults.timezone if request.timezone is None else _read("timezone", parse_zone, request.timezone)
    window = defaults.window if request.window is None else _read("window", parse_window, request.window)
    concurrency = defaults.concurrency if request.concurrency is None else request.concurrency
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise FaucetError(f"concurrency: {concurrency} is out of range; use 1 to {MAX_CONCURRENCY:,}")
    start = _read("from", lambda text: parse_moment(text, zone), request.start)
    end = _read("to", lambda text: parse_moment(text, zone), request.end)
    if start >= end:
        raise FaucetError(
            f"the range from {format_moment(start, zone)} to {format_moment(end, zone)} is empty; "
            "its end is not included, so make it later than its start"
        )
    units = cut(start, end, window, zone)
    pipeline = loaded.pipeline(clock_of(units[0]))
    refusals.check_source(loaded, pipeline)
    refusals.check_units(loaded, pipeline, units, window)
    return Plan(
        start=units[0].start,
        end=units[-1].end,
        window=window,
        zone=zone,
        concurrency=concurrency,
        units=units,
        pipeline=pipeline,
        warnings=list(remarks.warnings(pipeline, units)),
        notes=list(remarks.notes(units, window, zone)),
    )


def _read(name: str, parse: Callable[[str], _Value], text: str) -> _Value:
    try:
        return parse(text.strip())
    except ValueError as error:
        raise FaucetError(f"{name}: {error}") from None

"""Each backfill's plan, and what became of each of its units."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from faucet_tui.state.database import Database
from faucet_tui.state.fingerprint import Fingerprint

Outcome = Literal["queued", "running", "done", "failed", "partial"]

_PLAN_COLUMNS = (
    "id, pipeline, destination, range_start, range_end, window_size, timezone, "
    "concurrency, planned, descriptor, launched_at, fingerprint"
)


@dataclass(frozen=True, slots=True)
class BackfillRecord:
    id: str
    pipeline: str
    """The pipeline's key."""
    destination: str
    start: str
    """RFC 3339, as `end` is."""
    end: str
    window: str | None
    timezone: str
    concurrency: int
    planned: int
    """How many units it has."""
    descriptor: str
    launched_at: float
    """Unix time of its latest launch or resume."""
    fingerprint: Fingerprint
    live: bool = False
    """Whether its owner is alive."""


@dataclass(frozen=True, slots=True)
class UnitRecord:
    """A unit's latest attempt. One that was cancelled or killed is `queued` again."""

    state: Outcome
    attempts: int
    rows: int | None = None
    seconds: float | None = None
    error: str | None = None


class Ledger:
    """Anyone may read it. Only the process that has claimed a backfill writes to that backfill."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, ledger_id: str) -> BackfillRecord | None:
        return next(iter(self._backfills("id", ledger_id)), None)

    def latest(self, pipeline_key: str) -> BackfillRecord | None:
        return next(iter(self.history(pipeline_key)), None)

    def history(self, pipeline_key: str) -> list[BackfillRecord]:
        """A pipeline's backfills, the last launched first."""
        return self._backfills("pipeline", pipeline_key)

    def units(self, ledger_id: str) -> dict[str, UnitRecord]:
        """The units that were ever started, by id."""
        return self._units("backfill = ?", ledger_id)

    def unit(self, ledger_id: str, unit_id: str) -> UnitRecord | None:
        return self._units("backfill = ? AND unit = ?", ledger_id, unit_id).get(unit_id)

    def claim(self, ledger_id: str) -> bool:
        """Become the backfill's owner, unless it has one, until the database closes or this process dies."""
        return self._database.try_lock(_lock_name(ledger_id))

    def launch(self, record: BackfillRecord, *, restart: bool) -> None:
        """Save the plan, and queue what a dead owner left running. A restart forgets every outcome."""
        values = (
            *(record.id, record.pipeline, record.destination, record.start, record.end, record.window),
            *(record.timezone, record.concurrency, record.planned, record.descriptor, record.launched_at),
            json.dumps(dict(record.fingerprint)),
        )
        with self._database.transaction():
            execute = self._database.execute
            execute("DELETE FROM faucet_backfills WHERE id = ?", (record.id,))
            execute(f"INSERT INTO faucet_backfills ({_PLAN_COLUMNS}) VALUES (?{', ?' * 11})", values)
            if restart:
                execute("DELETE FROM faucet_units WHERE backfill = ?", (record.id,))
            execute(
                "UPDATE faucet_units SET state = 'queued' WHERE backfill = ? AND state = 'running'",
                (record.id,),
            )

    def together(self) -> AbstractContextManager[None]:
        """Makes the starts and ends inside it durable in one step."""
        return self._database.transaction()

    def start_unit(self, ledger_id: str, unit_id: str, start: datetime, end: datetime) -> None:
        self._database.execute(
            """INSERT INTO faucet_units (backfill, unit, start_unix, end_unix, state, attempts)
            VALUES (?, ?, ?, ?, 'running', 1)
            ON CONFLICT (backfill, unit) DO UPDATE SET state = 'running',
                attempts = faucet_units.attempts + 1, rows_written = NULL, seconds = NULL, error = NULL""",
            (ledger_id, unit_id, start.timestamp(), end.timestamp()),
        )

    def end_unit(
        self, ledger_id: str, unit_id: str, outcome: Outcome, rows: int, seconds: float, error: str | None
    ) -> None:
        self._database.execute(
            """UPDATE faucet_units SET state = ?, rows_written = ?, seconds = ?, error = ?
            WHERE backfill = ? AND unit = ?""",
            (outcome, rows, seconds, error, ledger_id, unit_id),
        )

    def _backfills(self, column: str, value: str) -> list[BackfillRecord]:
        rows = self._database.execute(
            f"SELECT {_PLAN_COLUMNS} FROM faucet_backfills WHERE {column} = ? ORDER BY launched_at DESC",
            (value,),
        )
        records = []
        for *plan, fingerprint in rows:
            fields: list[Any] = [*plan, json.loads(fingerprint), self._is_live(plan[0])]
            records.append(BackfillRecord(*fields))
        return records

    def _units(self, condition: str, ledger_id: str, *values: str) -> dict[str, UnitRecord]:
        rows = self._database.execute(
            f"SELECT unit, state, attempts, rows_written, seconds, error FROM faucet_units WHERE {condition}",
            (ledger_id, *values),
        )
        live = self._is_live(ledger_id)
        return {
            unit: UnitRecord("queued" if state == "running" and not live else state, *details)
            for unit, state, *details in rows
        }

    def _is_live(self, ledger_id: str) -> bool:
        return self._database.is_locked(_lock_name(ledger_id))


def _lock_name(ledger_id: str) -> str:
    return f"backfill::{ledger_id}"

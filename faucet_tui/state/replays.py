"""Stores the outcome of replaying each of a pipeline's dead letters."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from faucet_tui.state.database import Database


class Replay(NamedTuple):
    """Holds the outcome of a dead letter's latest replay."""

    at_ms: int
    error: str | None
    """None if the sink has the dead letter's records."""


class Replays:
    """Reads and writes one pipeline's replay outcomes."""

    def __init__(self, database: Database, pipeline: str) -> None:
        self._database = database
        self._pipeline = pipeline

    def claim(self) -> bool:
        """Takes the exclusive right to replay this pipeline's dead letters, until the database closes."""
        return self._database.try_lock(f"replay {self._pipeline}")

    def load(self) -> dict[str, Replay]:
        """Loads each dead letter's latest outcome, by its id."""
        rows = self._database.execute(
            "SELECT letter, at_ms, error FROM faucet_replays WHERE pipeline = ?", (self._pipeline,)
        )
        return {letter: Replay(at_ms, error) for letter, at_ms, error in rows}

    def save(self, errors: Mapping[str, str | None]) -> None:
        at_ms = time.time_ns() // 1_000_000
        with self._database.transaction():
            self._database.execute_many(
                """INSERT INTO faucet_replays (pipeline, letter, at_ms, error) VALUES (?, ?, ?, ?)
                ON CONFLICT (pipeline, letter)
                DO UPDATE SET at_ms = excluded.at_ms, error = excluded.error""",
                [(self._pipeline, letter, at_ms, error) for letter, error in errors.items()],
            )

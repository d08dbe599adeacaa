"""Watermarks are stored: one commit at a time, so an older one never lands after a newer (rule 1)."""

import logging
from collections.abc import Iterator
from functools import partial

from faucet_tui.core.errors import FatalError, explain
from faucet_tui.data.source import Position
from faucet_tui.engine.board import Board
from faucet_tui.engine.jobs import Ends, Job, Result
from faucet_tui.engine.partition import Partition

log = logging.getLogger(__name__)


class Committing:
    def __init__(self, board: Board, ends: Ends, *, keeps_none: bool) -> None:
        self._board = board
        self._ends = ends
        self._keeps_none = keeps_none
        self.running = False
        self.last_at: float | None = None
        self.waiting_since: float | None = None
        """When the commit began that has not yet succeeded."""
        self.error: str | None = None
        self.hopeless = False

    @property
    def stores(self) -> bool:
        source = self._ends.source
        return (
            not self._keeps_none
            and source.resumable
            and (source.keeps_positions or bool(self._ends.positions))
        )

    @property
    def settled(self) -> bool:
        return not self.stores or not (self.running or self._board.uncommitted)

    def jobs(self, now: float) -> Iterator[Job]:
        if self.running:
            return
        if self.settled:
            self.waiting_since = self.error = None
            return
        marks = {partition: partition.tracker.watermark for partition in self._board.uncommitted}
        self._board.uncommitted.clear()
        self.running = True
        if self.waiting_since is None:
            self.waiting_since = now
        by_id = {partition.id: watermark for partition, watermark in marks.items()}
        yield Job(None, partial(self._ends.commit, by_id), partial(self._committed, marks))

    def _committed(self, marks: dict[Partition, Position | None], result: Result, now: float) -> None:
        self.running = False
        if result.error is None:
            self.last_at, self.waiting_since, self.error = now, None, None
            for partition, watermark in marks.items():
                partition.committed = watermark
            return
        self.error = explain(result.error)
        self.hopeless = isinstance(result.error, FatalError)
        log.warning("could not commit watermarks: %s", self.error)
        self._board.uncommitted.update(dict.fromkeys(one for one in marks if not one.tracker.fenced))

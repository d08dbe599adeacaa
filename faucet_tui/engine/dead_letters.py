"""A batch is done once the sink has its records, and the dead-letter queue durably the rest (rule 1)."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import counted
from faucet_tui.data.dead_letters import Origin, envelopes
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.sink import Sink, Write
from faucet_tui.engine.board import Board
from faucet_tui.engine.flushing import DEADLINE, Flushing
from faucet_tui.engine.jobs import Job, Result
from faucet_tui.engine.partition import Pending
from faucet_tui.engine.rejections import Rejections
from faucet_tui.engine.retry import RetryPolicy, Trouble

log = logging.getLogger(__name__)


class DeadLettering:
    """Writes one batch's letters at a time, oldest first."""

    def __init__(
        self,
        pipeline: Pipeline,
        sink: Sink[Any] | None,
        board: Board,
        retry: RetryPolicy,
        flushing: Flushing,
        fail: Callable[[str, float], None],
    ) -> None:
        self._pipeline = pipeline
        self._sink = sink
        self._board = board
        self._retry = retry
        self._flushing = flushing
        self._fail = fail
        self._waiting: deque[tuple[Pending, str]] = deque()
        self._trouble: Trouble | None = None
        self.running_since: float | None = None
        self.total = 0
        self.rejections = Rejections(pipeline, board)

    def conclude(self, pending: Pending, now: float) -> None:
        """The sink has all that it is going to get of this batch."""
        if pending.rejected:
            pending.partition.lettering += 1
            self._waiting.append((pending, uuid4().hex))
            self._board.changed(pending.partition)
        else:
            self._flushing.written(pending, now)

    def jobs(self, now: float) -> Iterator[Job]:
        if self.running_since is not None:
            if now - self.running_since > 2 * DEADLINE:
                self._fail("the dead-letter sink does not answer", now)
        elif self._waiting and not (self._trouble and (self._trouble.retry_at or 0) > now):
            self.running_since = now
            yield Job(None, partial(self._write, *self._waiting[0]), self._returned)

    def _write(self, pending: Pending, token: str) -> None:
        assert self._sink
        pipeline, at_ms = self._pipeline, time.time_ns() // 1_000_000
        partition = scrub(pending.partition.id)
        origin = Origin(
            scrub(pipeline.name),
            pipeline.row,
            pipeline.sink.type_name,
            partition,
            pending.start,
            pipeline.into,
        )
        letters = [letter for rejected in pending.rejected for letter in envelopes(rejected, origin, at_ms)]
        self._sink.write(Write([self._sink.prepare(JsonBatch.from_records(letters))], token=token))
        self._sink.flush()

    def _returned(self, result: Result, now: float) -> None:
        self.running_since = None
        pending, _ = self._waiting[0]
        trouble = self._retry.after(self._trouble, result.error, now) if result.error else None
        self._trouble = trouble
        if trouble and trouble.retry_at is not None:
            trouble.log_retry("a write of dead letters")
            return
        self._waiting.popleft()
        self._trouble = None
        pending.partition.lettering -= 1
        if trouble:
            message = f"its dead letters could not be written: {trouble.message}"
            self._board.mark_failed(pending, "write", replace(trouble, message=message), now)
        else:
            self._count(pending, now)
            pending.rejected = []
            self._flushing.written(pending, now)

    def _count(self, pending: Pending, now: float) -> None:
        assert self._pipeline.dlq
        budgets, count = self._pipeline.dlq, sum(rejected.count for rejected in pending.rejected)
        self.total += count
        self.rejections.count(pending)
        cause = pending.rejected[0].message
        log.warning("%s: dead-lettered %s: %s", pending.partition.id, counted(count, "record"), cause)
        for key, spent, where in (
            ("max_failures_per_page", count, "one batch"),
            ("max_failures_total", self.total, "this run"),
        ):
            if (most := getattr(budgets, key)) is not None and spent > most:
                self._fail(
                    f"{counted(spent, 'dead letter')} in {where} is over dlq.{key} ({most}): {cause}", now
                )

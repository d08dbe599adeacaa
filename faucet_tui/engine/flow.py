"""The life of a run, from opening to its outcome (rules 5, 6, 7 and 10).

The flow does no I/O and has no thread or clock. It is told the time and what happened, and answers with
jobs, so a simulation can drive it just as the engine does.
"""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import Enum
from random import Random

from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import RefusedError, TransientError, explain
from faucet_tui.core.text import counted
from faucet_tui.data.source import Position
from faucet_tui.engine.assignment import Ownership
from faucet_tui.engine.board import Board, Budget
from faucet_tui.engine.commits import Committing
from faucet_tui.engine.dead_letters import DeadLettering
from faucet_tui.engine.flushing import Flushing, Lanes
from faucet_tui.engine.jobs import Ends, Job, Result
from faucet_tui.engine.partition import Partition
from faucet_tui.engine.payload import Preparer
from faucet_tui.engine.reading import Preparing, Reading
from faucet_tui.engine.retry import RetryPolicy, Trouble
from faucet_tui.engine.sequence import FileSequence
from faucet_tui.engine.writing import Writing
from faucet_tui.transforms.chain import Transform

log = logging.getLogger(__name__)


_REFRESH_EVERY = 0.5
_LAST_COMMIT_GRACE = 10.0
_LAST_COMMIT_RETRY = 1.0


class Steps:
    def __init__(self, what: str, calls: Iterable[Callable[[], object]], retry: RetryPolicy) -> None:
        self._what = what
        self._calls = deque(calls)
        self._retry = retry
        self.running = False
        self.trouble: Trouble | None = None
        self.error: BaseException | None = None
        """What ended the steps early."""

    @property
    def done(self) -> bool:
        return not self._calls

    def jobs(self, now: float) -> Iterator[Job]:
        due = self.trouble is None or (self.trouble.retry_at is not None and self.trouble.retry_at <= now)
        if self._calls and due and not self.running:
            self.running = True
            yield Job(None, self._calls[0], self._returned)

    def _returned(self, result: Result, now: float) -> None:
        self.running = False
        if result.error is None:
            self._calls.popleft()
            self.trouble = None
            return
        self.trouble = self._retry.after(self.trouble, result.error, now)
        if self.trouble.retry_at is None:
            self.error = result.error
        else:
            self.trouble.log_retry(self._what)


class Phase(Enum):
    OPENING = "opening"
    FLOWING = "flowing"
    DRAINING = "draining"
    LAST_COMMIT = "last commit"
    PUBLISHING = "publishing"
    ENDED = "ended"


class Flow:
    def __init__(
        self,
        pipeline: Pipeline,
        ends: Ends,
        transform: Transform,
        opening: Collection[Callable[[], object]],
        saved: Mapping[str, Position],
        random: Random,
        now: float,
    ) -> None:
        self.pipeline = pipeline
        self.ends = ends
        ceiling, replacing = pipeline.checkpoint.max_pending_batches, pipeline.replacing
        self._retry = retry = RetryPolicy(pipeline.retry, random)
        self.lanes = lanes = Lanes(ends.sink.writers)
        self.board = board = Board(Budget(pipeline.backpressure.max_inflight_bytes, lanes.count), now)
        in_order = ends.source.in_order and not pipeline.source.endless
        self.sequence = sequence = (
            FileSequence(board, ends.source, self._start_over, endless=pipeline.source.endless)
            if ends.source.sequential and pipeline.sink.idempotent
            else None
        )
        self.flushing = Flushing(board, ends, retry, lanes, self.fail, ceiling=ceiling, replacing=replacing)
        self.letters = letters = DeadLettering(
            pipeline, ends.dead_letters, board, retry, self.flushing, self.fail
        )
        preparer = Preparer(transform, ends.sink.prepare, sifts=pipeline.dlq is not None)
        self.preparing = Preparing(
            board, preparer, retry, letters, "transform" if pipeline.transforms else "write"
        )
        self.reading = Reading(
            board, ends, retry, self.preparing, ceiling=ceiling, in_order=in_order, sequence=sequence
        )
        self.writing = Writing(
            pipeline, board, ends, retry, lanes, letters, sequence, f"{random.getrandbits(96):024x}"
        )
        self.committing = Committing(board, ends, keeps_none=replacing or pipeline.trial)
        self.ownership = Ownership(
            board,
            self.reading,
            saved,
            pipeline.checkpoint.drain_timeout,
            rewinds_together=sequence is not None,
        )
        self.steps = Steps("connecting", opening, retry)

        self.phase = Phase.OPENING
        self.deadline: float | None = None
        self.completed = False
        self.error: str | None = None
        self.remedies: tuple[str, ...] = ()
        self.abandoned = 0
        self.source_notice: str | None = None
        self._commit_at = now + pipeline.checkpoint.interval
        self._commit_due = False
        self._give_up_at = now
        self._refresh_at: float | None = now

    def stop(self, now: float) -> None:
        """Stop polling, and drain."""
        if self.phase is Phase.OPENING:
            self.phase = Phase.ENDED
        elif self.phase is not Phase.ENDED and self.deadline is None:
            self.deadline = now + self.pipeline.checkpoint.drain_timeout
            if self.phase is Phase.FLOWING:
                self.phase = Phase.DRAINING
                self.reading.stopped = True
                self.flushing.want()

    def fail(self, error: str, now: float) -> None:
        if self.phase is not Phase.ENDED:
            self.error = self.error or error
            self.stop(now)

    def advance(self, now: float) -> list[Job]:
        """The jobs to start. Call after every event, and often enough for timers."""
        jobs: list[Job] = []
        phase = None
        while phase is not self.phase:
            phase = self.phase
            self.ownership.settle(now, flowing=phase in (Phase.FLOWING, Phase.DRAINING))
            if phase in (Phase.OPENING, Phase.PUBLISHING):
                jobs += self._take_steps(now)
            elif phase in (Phase.FLOWING, Phase.DRAINING):
                jobs += self._move_batches(now)
                self._review(now)
            elif phase is Phase.LAST_COMMIT:
                jobs += self._commit_last(now)
        return jobs

    def _start_over(self, partition: Partition, now: float) -> None:
        self.ownership.rewind(partition, None, now)

    def _take_steps(self, now: float) -> Iterator[Job]:
        if self.steps.error:
            self.error = explain(self.steps.error)
            self.remedies = self.steps.error.remedies if isinstance(self.steps.error, RefusedError) else ()
            self.phase = Phase.ENDED
        elif self.steps.done:
            self.completed = self.phase is Phase.PUBLISHING
            self.phase = Phase.ENDED if self.completed else Phase.FLOWING
        elif self.deadline is not None and now >= self.deadline:
            self.error = (
                "stopped while finishing, so the output is either the old or the new, whole; run it again"
            )
            self.phase = Phase.ENDED
        else:
            yield from self.steps.jobs(now)

    def _move_batches(self, now: float) -> Iterator[Job]:
        if self.committing.error:
            # A long interval must not use up the time that the store has to recover.
            self._commit_at = min(self._commit_at, now + self.pipeline.checkpoint.stalled_fail_after / 4)
        if now >= self._commit_at:
            self._commit_at, self._commit_due = now + self.pipeline.checkpoint.interval, True
            self.flushing.want()
        if self.sequence and self.sequence.rewound:
            self.sequence.rewound = not self.committing.settled
            self._commit_due |= not self.committing.error
        self.reading.take_turns()
        yield from self.flushing.jobs(now, more_coming=self._more_coming())
        yield from self.preparing.jobs()
        yield from self.writing.jobs(now)
        yield from self.letters.jobs(now)
        yield from self.reading.jobs(now)
        if self._commit_due and not self.committing.running:
            # What is safe goes now, even if the flush hangs; what the flush adds goes right after it.
            self._commit_due = self.flushing.awaited and not self.committing.error
            yield from self.committing.jobs(now)
        if self._refresh_at is not None and now >= self._refresh_at:
            self._refresh_at = None
            yield Job(None, self.ends.source.refresh, self._refreshed)

    def _more_coming(self) -> bool:
        if self.reading.stopped or not self.ownership.all_assigned:
            return not self.reading.stopped
        return any(not (one.ended or one.failed or one.paused) for one in reversed(self.board.unfinished))

    def _refreshed(self, result: Result, now: float) -> None:
        self._refresh_at = now + _REFRESH_EVERY
        self.source_notice = explain(result.error) if result.error else None
        if (
            self.source_notice
            and not isinstance(result.error, TransientError)
            and self.phase is Phase.FLOWING
        ):
            self.fail(self.source_notice, now)

    def _review(self, now: float) -> None:
        board, limit = self.board, self.pipeline.checkpoint.stalled_fail_after
        if self.phase is Phase.DRAINING:
            if (
                not board.moving
                or self.flushing.broken
                or (self.deadline is not None and now >= self.deadline)
            ):
                self._begin_last_commit(now)
        elif self.ownership.all_done:
            self._begin_last_commit(now)
        elif self.writing.rows_left == 0:
            self.stop(now)
        elif board.hopeless:
            self.fail(board.hopeless.message, now)
        elif board.stalled and self._stall_is_fatal(now):
            self.fail(self._describe_stall(), now)
        elif self.committing.hopeless:
            self.fail(f"cannot commit: {self.committing.error}", now)
        elif self.committing.waiting_since is not None and now - self.committing.waiting_since > limit:
            cause = self.committing.error or "the store does not answer"
            self.fail(f"watermarks could not be committed for {format_duration(limit)}: {cause}", now)

    def _stall_is_fatal(self, now: float) -> bool:
        board = self.board
        if (
            self.ownership.all_assigned
            and not self.pipeline.source.endless
            and (len(board.stalled) == len(board.unfinished) or (self.sequence and self.sequence.stalled))
        ):
            return True
        since = next(iter(board.stalled)).tracker.stalled_since
        return since is not None and now - since >= self.pipeline.checkpoint.stalled_fail_after

    def _describe_stall(self) -> str:
        partition, others = next(iter(self.board.stalled)), len(self.board.stalled) - 1
        failed, watermark = partition.first_failed, partition.tracker.watermark
        place = "its start" if watermark is None else self.ends.source.label(watermark)
        cause = failed.trouble.message if failed and failed.trouble else ""
        more = f" ({counted(others, 'other partition')} stalled too)" if others else ""
        return f"partition {partition.id} stalled at {place}: {cause}{more}"

    def _begin_last_commit(self, now: float) -> None:
        # What was only read ahead of its file's turn was never due to be written.
        self.abandoned = sum(
            one.tracker.undelivered - (len(one.queue) if one.held else 0) for one in self.board.unfinished
        )
        self.phase, self.reading.stopped = Phase.LAST_COMMIT, True
        self._commit_at, self._give_up_at = now, now + _LAST_COMMIT_GRACE

    def _commit_last(self, now: float) -> Iterator[Job]:
        if self.committing.settled:
            enough = self.writing.rows_left == 0 and not self.abandoned
            if self.ownership.all_done or enough:
                self.error = self.error or self.letters.rejections.fault()
            whole = (self.ownership.all_done or enough) and not self.error
            self.steps = Steps("finishing", self._finishing_calls(), self._retry)
            self.phase = Phase.PUBLISHING if whole else Phase.ENDED
        elif now >= self._give_up_at or self.committing.hopeless:
            cause = self.committing.error or "the store does not answer"
            self.error = self.error or f"the last commit failed, so the next run repeats some rows: {cause}"
            self.phase = Phase.ENDED
        elif not self.committing.running and (now >= self._commit_at or not self.committing.error):
            self._commit_at = now + _LAST_COMMIT_RETRY
            yield from self.committing.jobs(now)

    def _finishing_calls(self) -> list[Callable[[], object]]:
        if self.pipeline.replacing:
            return [self.ends.sink.publish]
        starts_over_next_time = self.committing.stores and not self.pipeline.source.continues
        return [self.ends.positions.clear] if self.ends.positions and starts_over_next_time else []

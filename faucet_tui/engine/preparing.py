"""From a poll to a partition's queue: transforms and encoding run side by side, in any order."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from faucet_tui.control.messages import Stage
from faucet_tui.core.errors import RecordError
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import counted
from faucet_tui.data.letters import Rejected
from faucet_tui.data.source import Poll
from faucet_tui.engine.board import Board
from faucet_tui.engine.dead_lettering import DeadLettering
from faucet_tui.engine.jobs import Job, Result
from faucet_tui.engine.partition import Partition, Pending
from faucet_tui.engine.parts import Preparer
from faucet_tui.engine.retry import RetryPolicy


class Preparing:
    def __init__(
        self, board: Board, preparer: Preparer, retry: RetryPolicy, letters: DeadLettering, stage: Stage
    ) -> None:
        self._board = board
        self._preparer = preparer
        self._retry = retry
        self._letters = letters
        self._stage = stage
        self._jobs: deque[Job] = deque()

    def jobs(self) -> Iterator[Job]:
        while self._jobs:
            yield self._jobs.popleft()

    def admit(self, partition: Partition, poll: Poll, now: float) -> None:
        pending = self._board.add_batch(partition, poll.batch, poll.position, now)
        if poll.bad and not self._preparer.sifts:
            first, others = poll.bad[0], len(poll.bad) - 1
            more = f" (and {counted(others, 'more bad record')} in this batch)" if others else ""
            error = RecordError(f"{first.place}: {first.reason}{more}", first.text)
            self._board.mark_failed(pending, "read", self._retry.after(None, error, now), now)
            return
        for bad in poll.bad:
            pending.rejected.append(Rejected(bad.text, "text", "decode", scrub(f"{bad.place}: {bad.reason}")))
        self.start(pending, now)

    def start(self, pending: Pending, now: float) -> None:
        if pending.batch is None or not pending.batch.rows:
            self._letters.conclude(pending, now)
        else:
            self._board.enqueue(pending)
            self._jobs.append(
                Job("transform", partial(self._preparer, pending.batch), partial(self._prepared, pending))
            )

    def _prepared(self, pending: Pending, result: Result, now: float) -> None:
        if pending.partition.tracker.fenced:
            return
        if result.error is not None:
            pending.partition.queue.remove(pending)
            trouble = replace(self._retry.after(None, result.error, now), retry_at=None)
            self._board.mark_failed(pending, self._stage, trouble, now)
            return
        pending.batch, pending.parts = None, result.value.parts
        pending.rejected += result.value.rejected
        if not pending.parts:
            pending.partition.queue.remove(pending)
            self._letters.conclude(pending, now)

"""The partitions of a run, and every change to their pending batches.

Reading, writing and committing each look here for their work, so no step scans all partitions.
"""

import itertools
import logging
from bisect import insort
from collections.abc import Callable

from faucet_tui.control.messages import Stage
from faucet_tui.core.meter import Meter
from faucet_tui.data.batch import Batch
from faucet_tui.data.source import Position
from faucet_tui.engine.budget import Budget
from faucet_tui.engine.partition import Partition, Pending
from faucet_tui.engine.retry import Trouble
from faucet_tui.engine.tracker import Outcome, Tracker

log = logging.getLogger(__name__)

Ordered = dict[Partition, None]
"""A set that keeps its order, so that a seeded simulation repeats exactly."""


class Board:
    def __init__(self, budget: Budget, now: float) -> None:
        self.budget = budget
        self.partitions: dict[str, Partition] = {}
        self.unfinished: Ordered = {}
        self.moving: Ordered = {}
        self.stalled: Ordered = {}
        """Longest stall first."""
        self.uncommitted: Ordered = {}
        self.hopeless: Trouble | None = None
        self.written_at = now
        self.read = Meter(now)
        self.written = Meter(now)
        self.watchers: list[Callable[[Partition], None]] = []
        self._order = itertools.count()

    def add_partition(self, id_: str, position: Position | None, now: float) -> Partition:
        partition = Partition(id_, Tracker(position), Meter(now), committed=position, read_to=position)
        self.partitions[id_] = partition
        self.changed(partition)
        return partition

    def remove_partition(self, partition: Partition) -> None:
        partition.tracker.fence()
        partition.queue.clear()
        del self.partitions[partition.id]
        self.uncommitted.pop(partition, None)
        self.changed(partition)

    def add_batch(self, partition: Partition, batch: Batch | None, end: Position, now: float) -> Pending:
        rows, nbytes = (batch.rows, batch.nbytes) if batch is not None else (0, 0)
        ticket = partition.tracker.add(end, now)
        pending = Pending(partition, ticket, next(self._order), partition.read_to, end, batch, nbytes)
        partition.pending.append(pending)
        partition.read_to = end
        partition.unwritten += 1
        partition.unwritten_bytes += nbytes
        self.read.add(rows, now)
        return pending

    def enqueue(self, pending: Pending) -> None:
        """Put it in its place among those that wait for a writer."""
        partition = pending.partition
        if not partition.tracker.fenced:
            insort(partition.queue, pending, key=lambda one: one.ticket)
        self.changed(partition)

    def count_written(self, partition: Partition, rows: int, now: float) -> None:
        partition.written.add(rows, now)
        self.written.add(rows, now)

    def clear_failure(self, pending: Pending, now: float) -> None:
        if pending in pending.partition.failed:
            pending.partition.failed.remove(pending)
            pending.partition.tracker.settle(pending.ticket, Outcome.OPEN, now)
            self.changed(pending.partition)

    def mark_written(self, pending: Pending, now: float) -> None:
        """The sink has it, though perhaps not durably."""
        partition = pending.partition
        partition.unwritten -= 1
        partition.unwritten_bytes -= pending.nbytes
        partition.unflushed += 1
        pending.batch, pending.written = None, True
        self.written_at = now
        self.changed(partition)

    def mark_durable(self, pending: Pending, now: float) -> None:
        partition = pending.partition
        partition.unflushed -= 1
        partition.tracker.settle(pending.ticket, Outcome.DURABLE, now)
        while len(partition.pending) > partition.tracker.pending:
            partition.pending.popleft()
            self.uncommitted[partition] = None
            self.stalled.pop(partition, None)
        self.changed(partition)

    def mark_failed(self, pending: Pending, stage: Stage, trouble: Trouble, now: float) -> None:
        partition = pending.partition
        pending.stage, pending.trouble = stage, trouble
        if trouble.hopeless and not partition.tracker.fenced:
            self.hopeless = trouble
        if pending not in partition.failed:
            partition.failed.append(pending)
        partition.tracker.settle(pending.ticket, Outcome.FAILED, now)
        self.changed(partition)

    def changed(self, partition: Partition) -> None:
        """Call after any change to the partition."""
        owned = not partition.tracker.fenced
        stalled = owned and partition.tracker.stalled_since is not None
        if (
            stalled
            and partition not in self.stalled
            and (failed := partition.first_failed)
            and failed.trouble
        ):
            level = logging.DEBUG if failed.trouble.hopeless else logging.ERROR
            log.log(level, "%s stalled: %s", partition.id, failed.trouble.message)
        _keep(self.unfinished, partition, owned and not partition.done)
        _keep(self.moving, partition, owned and partition.moving)
        _keep(self.stalled, partition, stalled)
        self.budget.recount(partition)
        for watcher in self.watchers:
            watcher(partition)


def _keep(members: Ordered, partition: Partition, member: bool) -> None:
    if member:
        members[partition] = None
    else:
        members.pop(partition, None)

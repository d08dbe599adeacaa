"""The writers: which batches go to the sink together, and what follows a failure (rules 4 and 8)."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.sink import Write
from faucet_tui.engine.board import Board
from faucet_tui.engine.dead_letters import DeadLettering
from faucet_tui.engine.flushing import DEADLINE, Lanes
from faucet_tui.engine.jobs import Ends, Job, Result
from faucet_tui.engine.partition import Partition, Pending
from faucet_tui.engine.payload import Part
from faucet_tui.engine.retry import PATIENCE, RetryPolicy, Trouble
from faucet_tui.engine.sequence import FileSequence

_SLOW = 1.0
"""Seconds after which a write's partition counts as blocked, and stops using up the others' read-ahead."""


@dataclass(eq=False, slots=True)
class _Delivery:
    """Batches that are written, and retried, as one."""

    batches: list[Pending]
    token: str
    trouble: Trouble | None
    lane: int = 0
    started_at: float = 0.0
    """Or when it last made progress."""
    progress: int = 0
    slow: bool = False
    interrupted: bool = False
    given_up: bool = False

    @property
    def parts(self) -> list[Part]:
        return [part for pending in self.batches for part in pending.next_parts]

    @property
    def partitions(self) -> list[Partition]:
        return list(dict.fromkeys(pending.partition for pending in self.batches))


class Writing:
    def __init__(
        self,
        pipeline: Pipeline,
        board: Board,
        ends: Ends,
        retry: RetryPolicy,
        lanes: Lanes,
        letters: DeadLettering,
        sequence: FileSequence | None,
        run_token: str,
    ) -> None:
        self._board = board
        self._sink = ends.sink
        self._retry = retry
        self._lanes = lanes
        self._letters = letters
        self._sequence = sequence
        self._dlq = pipeline.dlq
        self.rows_left = pipeline.limit
        self._tokens = (f"{run_token}-{number}" for number in itertools.count())
        self._running: list[_Delivery] = []
        self._waiting: list[_Delivery] = []
        self._most_bytes = 0
        """Of batches that go together. The first goes alone, as a sink may take its columns from it."""

    def jobs(self, now: float) -> Iterator[Job]:
        for delivery in self._running:
            yield from self._watch(delivery, now)
        while self._lanes.free and (chosen := self._due_retry(now) or self._gather()):
            chosen.lane, chosen.started_at, chosen.interrupted = self._lanes.take(), now, False
            chosen.progress = self._sink.progress(chosen.lane)
            self._running.append(chosen)
            call = partial(self._write, chosen.parts, chosen.lane, chosen.token)
            yield Job("write", call, partial(self._returned, chosen))

    def hurry(self, partition: Partition, now: float) -> None:
        """Do not wait out the back-off of its writes."""
        for delivery in self._waiting:
            if delivery.trouble and partition in delivery.partitions:
                delivery.trouble = replace(delivery.trouble, retry_at=now)

    def holds(self, pending: Pending) -> bool:
        """Whether the sink has been given it, and has not answered."""
        return any(pending in delivery.batches for delivery in self._running)

    def _write(self, parts: list[Part], lane: int, token: str) -> int:
        parcels = [self._sink.prepare(part.batch) if part.parcel is None else part.parcel for part in parts]
        if parcels:
            self._sink.write(Write(parcels, lane, token))
        return self._sink.held_bytes

    def _due_retry(self, now: float) -> _Delivery | None:
        for delivery in list(self._waiting):
            if delivery.trouble and (delivery.trouble.retry_at or 0) > now:
                continue
            self._waiting.remove(delivery)
            owned = [pending for pending in delivery.batches if not pending.partition.tracker.fenced]
            if len(owned) < len(delivery.batches):
                delivery.batches, delivery.token = owned, next(self._tokens)
            if owned:
                return delivery
        return None

    def _gather(self) -> _Delivery | None:
        """The next batches that may be written, as one write.

        A sink that needs columns gets the oldest batch, and no other until that is written or has failed.
        """
        founding = self._sink.needs_columns
        if founding and not all(delivery.given_up for delivery in (*self._running, *self._waiting)):
            return None
        several = self._lanes.count > 1 and not founding
        batches: list[Pending] = []
        for head in self._in_sequence(self._sequence) if self._sequence else self._oldest_first(several):
            if not head.prepared or (batches and (head.alone or batches[0].alone)):
                break
            batches.append(head.partition.queue.popleft())
            self._keep_to_limit(head)
            if founding or sum(pending.nbytes for pending in batches) >= self._most_bytes:
                break
        if not batches:
            return None
        delivery = _Delivery(batches, next(self._tokens), batches[0].trouble)
        for partition in delivery.partitions:
            partition.writes += 1
        return delivery

    def _oldest_first(self, several: bool) -> Iterator[Pending]:
        """With several writers a write holds one partition's batches, so that a hang stays in it."""
        open_ = [partition for partition in self._board.moving if self._may_write(partition)]
        while heads := [
            head for one in open_ if (head := one.next_to_write) and (head.prepared or not several)
        ]:
            head = min(heads, key=lambda pending: pending.order)
            yield head
            if several:
                open_ = [head.partition]

    def _in_sequence(self, sequence: FileSequence) -> Iterator[Pending]:
        """File after file, with no other write under way, as that could land later."""
        if self._running or self._waiting or not self._board.moving:
            return
        for partition in sequence.writable():
            while head := partition.next_to_write:
                yield head

    def _keep_to_limit(self, pending: Pending) -> None:
        if self.rows_left is None or pending.alone:
            return
        kept = []
        for part in pending.parts:
            if rows := min(part.batch.rows, self.rows_left):
                kept.append(part if rows == part.batch.rows else part.cut(0, rows))
                self.rows_left -= rows
        pending.parts = kept

    def _may_write(self, partition: Partition) -> bool:
        # One lane is left for the others, in case this partition's writes hang.
        spare = len(self._board.unfinished) > 1
        most = 1 if self._sink.ordered else max(1, self._lanes.count - spare)
        return partition.writes < most and not partition.retrying

    def _watch(self, delivery: _Delivery, now: float) -> Iterator[Job]:
        """A late write is interrupted but keeps its lane: a second try beside it could land out of order."""
        self._note_progress(delivery, now)
        age = now - delivery.started_at
        if age >= _SLOW and self._lanes.count > 1:
            self._set_slow(delivery, True)
        if age >= DEADLINE and not delivery.interrupted:
            delivery.interrupted = True
            self._set_retrying(delivery, self._retry.after(delivery.trouble, _late(age), now))
            yield Job(None, partial(self._sink.interrupt, delivery.lane))
        if age >= DEADLINE + PATIENCE and not delivery.given_up:
            delivery.given_up = True
            self._set_retrying(delivery, None)
            self._fail(delivery, self._retry.after(delivery.trouble, _late(age), now), now)

    def _note_progress(self, delivery: _Delivery, now: float) -> None:
        """A write that moves is neither late nor failing: its deadline and its retries start anew."""
        if not delivery.interrupted and (progress := self._sink.progress(delivery.lane)) != delivery.progress:
            delivery.progress, delivery.started_at = progress, now
            if delivery.trouble:
                delivery.trouble = None
                self._set_retrying(delivery, None)

    def _returned(self, delivery: _Delivery, result: Result, now: float) -> None:
        self._note_progress(delivery, now)
        self._running.remove(delivery)
        self._lanes.give_back(delivery.lane)
        self._set_slow(delivery, False)
        if result.error is None:
            self._end(delivery)
            self._board.budget.sink_bytes, self._most_bytes = result.value, BATCH_BYTES
            for pending in delivery.batches:
                self._count_written(pending, now)
            return
        trouble = self._retry.after(delivery.trouble, result.error, now)
        if trouble.retry_at is not None and not delivery.given_up:
            delivery.trouble = trouble
            self._set_retrying(delivery, trouble)
            self._waiting.append(delivery)
            return
        self._end(delivery)
        if delivery.given_up:
            self._fail(delivery, trouble, now)
        elif len(delivery.batches) > 1:
            for pending in delivery.batches:
                pending.alone, pending.trouble = True, delivery.trouble
                self._board.enqueue(pending)
        elif self._dlq and isinstance(result.error, RecordError):
            self._sift(delivery.batches[0], trouble, now)
        elif self._dlq and self._dlq.takes_batches and not trouble.hopeless:
            delivery.batches[0].reject(len(delivery.batches[0].parts), "dlq_all", trouble.message)
            self._go_on(delivery.batches[0], now)
        else:
            self._fail(delivery, trouble, now)

    def _count_written(self, pending: Pending, now: float) -> None:
        parts, pending.reached_sink = pending.next_parts, True
        self._board.clear_failure(pending, now)
        self._letters.rejections.accepted(pending.partition)
        self._board.count_written(pending.partition, sum(part.batch.rows for part in parts), now)
        pending.parts = pending.parts[len(parts) :]
        self._go_on(pending, now)

    def _sift(self, pending: Pending, trouble: Trouble, now: float) -> None:
        """Close in on the record that the sink refuses."""
        if len(pending.next_parts) == 1:
            if pending.parts[0].batch.rows > 1:
                pending.parts[:1] = pending.parts[0].halves()
            elif fault := self._letters.rejections.refused(pending.partition, trouble.message):
                self._board.mark_failed(pending, "write", replace(trouble, message=fault, hopeless=True), now)
                return
            else:
                pending.reject(1, "partial", trouble.message)
        pending.sifting = pending.alone = True
        self._go_on(pending, now)

    def _go_on(self, pending: Pending, now: float) -> None:
        pending.trouble = None
        if pending.parts:
            self._board.enqueue(pending)
        else:
            self._letters.conclude(pending, now)

    def _fail(self, delivery: _Delivery, trouble: Trouble, now: float) -> None:
        for pending in delivery.batches:
            self._board.mark_failed(pending, "write", replace(trouble, retry_at=None), now)

    def _end(self, delivery: _Delivery) -> None:
        for partition in delivery.partitions:
            partition.writes -= 1
        self._set_retrying(delivery, None)

    def _set_retrying(self, delivery: _Delivery, trouble: Trouble | None) -> None:
        for partition in delivery.partitions:
            partition.retrying = [other for other in partition.retrying if other not in delivery.batches]
            if trouble:
                trouble.log_retry(f"a write of {partition.id}")
        if trouble:
            for pending in delivery.batches:
                pending.trouble = trouble
                pending.partition.retrying.append(pending)
        for partition in delivery.partitions:
            self._board.changed(partition)

    def _set_slow(self, delivery: _Delivery, slow: bool) -> None:
        if delivery.slow != slow:
            delivery.slow = slow
            for partition in delivery.partitions:
                partition.slow_writes += 1 if slow else -1
                self._board.changed(partition)


def _late(age: float) -> FaucetError:
    return FaucetError(f"the sink has not answered a write for {format_duration(age)}")

"""What the engine knows of one partition and of the batches that it has pending."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faucet_tui.control.messages import Stage
from faucet_tui.core.meter import Meter
from faucet_tui.data.batch import Batch
from faucet_tui.data.source import Position, Reader
from faucet_tui.engine.retry import Trouble
from faucet_tui.engine.tracker import Tracker


@dataclass(eq=False, slots=True)
class Pending:
    """One poll's batch, from its reading until it is durable."""

    partition: "Partition"
    ticket: int
    order: int
    """Its place among all of the run's batches."""
    start: Position | None
    end: Position | None
    batch: Batch | None
    rows: int
    nbytes: int
    parcel: Any = None
    prepared: bool = False
    alone: bool = False
    """It was part of a write that failed for good, so it shares no other (rule 4)."""
    trouble: Trouble | None = None
    stage: Stage = "write"


class Load(NamedTuple):
    """What a partition holds that is not yet written."""

    batches: int = 0
    nbytes: int = 0
    blocked: bool = False
    retrying: bool = False


@dataclass(eq=False, slots=True)
class Partition:
    """Lives from one assignment to the revocation. A later assignment makes a new one."""

    id: str
    tracker: Tracker
    written: Meter
    committed: Position | None
    read_to: Position | None
    reader: Reader | None = None

    started: bool = False
    ended: bool = False
    """No more will be read."""
    leaving: bool = False
    """Being revoked."""
    idle_polls: int = 0
    read_trouble: Trouble | None = None

    queue: deque[Pending] = field(default_factory=deque)
    """Batches waiting for a writer, oldest first."""
    writes: int = 0
    """Writes that hold its batches, running or waiting to be retried."""
    slow_writes: int = 0
    retrying: list[Pending] = field(default_factory=list)
    failed: list[Pending] = field(default_factory=list)
    unwritten: int = 0
    unwritten_bytes: int = 0
    unflushed: int = 0
    counted: Load = field(default_factory=Load)
    """Its part of the budget's totals."""

    @property
    def first_failed(self) -> Pending | None:
        return min(self.failed, key=lambda pending: pending.ticket, default=None)

    @property
    def next_to_write(self) -> Pending | None:
        """Later batches wait behind a failed one (rule 8): written now, they would only be written again."""
        failed = self.first_failed
        if not self.queue or (failed and failed.ticket < self.queue[0].ticket):
            return None
        return self.queue[0]

    @property
    def load(self) -> Load:
        if self.tracker.fenced:
            return Load()
        blocked = bool(self.failed or self.retrying or self.slow_writes)
        return Load(self.unwritten, self.unwritten_bytes, blocked, bool(self.retrying))

    @property
    def moving(self) -> bool:
        """Whether its watermark may yet advance without another poll."""
        return bool(self.next_to_write or self.writes or self.unflushed)

    @property
    def done(self) -> bool:
        return self.ended and not self.tracker.pending

"""What the coordinator needs of whatever runs its units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from faucet_tui.backfill.recipe import Recipe
from faucet_tui.config.clock import UnitSpan
from faucet_tui.control.messages import Progress


@dataclass(frozen=True, slots=True)
class Task:
    """One unit."""

    recipe: Recipe
    unit: UnitSpan
    may_create: bool


@dataclass(frozen=True, slots=True)
class Report:
    """News of a unit. Its last one is the only one whose progress is not live."""

    unit_id: str
    progress: Progress
    seconds: float | None = None
    """In its last one: how long it ran, without the wait for a process to start."""


class Executor(ABC):
    """Runs every task that it is given at once: the coordinator keeps the cap. One thread calls it."""

    remarks: Sequence[str] = ()
    """What someone should know of running the units this way."""

    @abstractmethod
    def start(self, task: Task) -> None: ...

    @abstractmethod
    def reports(self, timeout: float) -> list[Report]:
        """What has arrived, after waiting at most `timeout` seconds for something to."""

    def trim(self, concurrency: int) -> None:  # noqa: B027
        """Let go of whatever idles beyond the needs of this many units. Called often; ends no unit."""

    @abstractmethod
    def cancel(self) -> None:
        """Ask each running unit to drain. Each still gives its last report."""

    @abstractmethod
    def close(self) -> None:
        """End whatever still runs, without a drain, and release everything."""

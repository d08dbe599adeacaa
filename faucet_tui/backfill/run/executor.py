"""Defines the executor interface, and the tasks, reports and messages that pass between its processes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from faucet_tui.config.clock import UnitSpan
from faucet_tui.config.loader import Config, LoadResult, load_config
from faucet_tui.config.resolve.choices import Choices
from faucet_tui.control.messages import Progress

# A config as it was at the launch, so that an edit cannot change a backfill under way.


@dataclass(frozen=True, slots=True)
class ConfigSnapshot:
    """Its tokens are resolved where it is loaded. The only values that it carries are the command line's."""

    path: Path
    text: str = field(repr=False)
    files: Mapping[Path, str] = field(repr=False, hash=False)
    choices: Choices
    row: str
    into: str | None

    @classmethod
    def of(cls, loaded: Config) -> Self:
        return cls(loaded.path, loaded.text, dict(loaded.files), loaded.choices, loaded.row_id, loaded.into)

    def load(self) -> LoadResult:
        """It may not be valid here, where the variables may be others."""
        result = load_config(self.path, self.text, self.choices, self.files)
        return replace(result, config=result.config and result.config.row(self.row, self.into))


@dataclass(frozen=True, slots=True)
class Task:
    """One unit."""

    recipe: ConfigSnapshot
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


class Cancel:
    """To a process: drain the unit at hand."""


@dataclass(frozen=True, slots=True)
class Lease:
    """To a process: end yourself at this time on the monotonic clock, unless another lease comes first."""

    until: float | None


class Retire:
    """From a process: its unit left a thread hanging, which might still write. Do not reuse it."""


@dataclass(frozen=True, slots=True)
class Logged:
    """From a process: a log line, already free of secrets."""

    level: int
    message: str

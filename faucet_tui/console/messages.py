"""Defines the requests that a tab sends to the app."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.message import Message

from faucet_tui.control.messages import Repair, RunKind, SteerBackfill


@dataclass
class LaunchRequested(Message):
    """Starts a run or a backfill. The app validates the config and asks about unsaved edits first."""

    kind: RunKind
    flags: Sequence[str] = ()


@dataclass
class TabRequested(Message):
    """Opens the tab of this name."""

    name: str


@dataclass
class MonitorRequested(Message):
    """Opens a run, live or past, in the Monitor."""

    run_id: str


@dataclass
class StopRequested(Message):
    """Drains a run, or cancels a backfill."""

    run_id: str


@dataclass
class SteerRequested(Message):
    """Sends a command, such as pause or retry, to a live backfill."""

    run_id: str
    command: SteerBackfill


@dataclass
class RepairRequested(Message):
    """Retries, skips, pauses, resumes or rewinds a partition of a live run."""

    run_id: str
    command: Repair
    quiet: bool = False
    """Whether to notify only on failure, because one key sent many repairs and announced them itself."""

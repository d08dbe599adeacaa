"""What a tab may ask of the shell."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual.message import Message

from faucet_tui.control.messages import Repair, RunKind, SteerBackfill


@dataclass
class LaunchRequested(Message):
    """Start a worker. The shell checks the config, and asks about unsaved edits and refusals."""

    kind: RunKind
    flags: Sequence[str] = ()


@dataclass
class StopRequested(Message):
    """Drain a run, or cancel a backfill."""

    run_id: str


@dataclass
class SteerRequested(Message):
    """Tell a live backfill something."""

    run_id: str
    command: SteerBackfill


@dataclass
class RepairRequested(Message):
    """Mend a partition of a live run."""

    run_id: str
    command: Repair
    quiet: bool = False
    """One of many that a key sent, and has told of: only a refusal is worth a message."""

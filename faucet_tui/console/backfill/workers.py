"""Tracks the live backfill processes, and builds the command that each key sends them."""

import time

from faucet_tui.config.models.settings import MAX_CONCURRENCY
from faucet_tui.control.messages import BackfillSnapshot, RunSnapshot, SteerBackfill

_SNAPSHOT_DELAY_S = 1.5


def ledger_id_of(run: RunSnapshot) -> str | None:
    """Returns the run's ledger id, which is None while it starts and if it was refused."""
    return run.progress.backfill.ledger_id if run.progress.backfill else None


class WorkerTracker:
    def __init__(self) -> None:
        self._runs: dict[str, RunSnapshot] = {}

    def record(self, run: RunSnapshot) -> bool:
        """Stores a snapshot, and tells whether the run has started or ended, which changes the ledger."""
        before, self._runs[run.id] = self._runs.get(run.id), run
        return before is None or _phase(before) != _phase(run)

    @property
    def live(self) -> list[RunSnapshot]:
        """Lists the workers that are running a plan, in the order they started."""
        live = (run for run in self._runs.values() if run.progress.live and run.progress.backfill)
        return sorted(live, key=lambda run: run.started_at)

    @property
    def without_plan(self) -> RunSnapshot | None:
        """Returns the most recently launched worker, if it has no plan."""
        last = max(self._runs.values(), key=lambda run: run.started_at, default=None)
        return last if last and ledger_id_of(last) is None else None

    def of(self, ledger_id: str) -> RunSnapshot | None:
        """Returns the worker that runs that backfill, or that ran it last."""
        runs = (run for run in self._runs.values() if ledger_id_of(run) == ledger_id)
        return max(runs, key=lambda run: (run.progress.live, run.started_at), default=None)

    def next_live(self, ledger_id: str) -> str | None:
        """Returns the ledger id of the next live backfill after that one."""
        ids = [ledger_id_of(run) for run in self.live]
        if ledger_id in ids:
            at = ids.index(ledger_id)
            ids = ids[at + 1 :] + ids[:at]
        return next(iter(ids), None)


def _phase(run: RunSnapshot) -> tuple[str | None, bool]:
    return ledger_id_of(run), run.progress.live


class SteeringCommands:
    def __init__(self) -> None:
        self._last_request = ("", 0, 0.0)
        """The ledger id, the concurrency and the time of the last change."""

    def pause_or_resume(self, backfill: BackfillSnapshot) -> SteerBackfill:
        return SteerBackfill(action="resume" if backfill.paused or backfill.halted else "pause")

    def change_concurrency(self, backfill: BackfillSnapshot, step: int) -> SteerBackfill:
        # Keys can come faster than snapshots, so a recent request is the base for the next step.
        ledger_id, requested, at = self._last_request
        recent = ledger_id == backfill.ledger_id and time.monotonic() - at < _SNAPSHOT_DELAY_S
        wanted = max(1, min((requested if recent else backfill.concurrency) + step, MAX_CONCURRENCY))
        self._last_request = (backfill.ledger_id, wanted, time.monotonic())
        return SteerBackfill(action="concurrency", concurrency=wanted)

"""Picks the runs to show now. Each function takes the live runs first, then the most recently ended."""

from collections.abc import Container, Sequence

from faucet_tui.control.messages import RunKind, RunSnapshot, ended_badly, failed_to_start


def current_runs(runs: Sequence[RunSnapshot], launched: Container[str] = ()) -> list[RunSnapshot]:
    """Returns every live run, and the last run of each kind that has no live one."""
    last = (_last(runs, "run", launched), _last(runs, "backfill", launched))
    return [
        *(run for run in runs if run.progress.live),
        *(run for run in last if run and not run.progress.live),
    ]


def to_monitor(runs: Sequence[RunSnapshot], launched: Container[str] = ()) -> RunSnapshot | None:
    """Picks the Monitor's default run. A backfill has its own tab, so it hides no concurrent run."""
    run, backfill = _last(runs, "run", launched), _last(runs, "backfill", launched)
    if run and backfill and not run.progress.live and run.taken_at < backfill.started_at:
        return backfill
    return run or backfill


def _last(runs: Sequence[RunSnapshot], kind: RunKind, launched: Container[str]) -> RunSnapshot | None:
    """Returns the last run of a kind. Failed starts do not hide an earlier failure, unless launched here."""
    same_kind = [run for run in runs if run.kind == kind]
    for run in same_kind:
        if run.id in launched or not failed_to_start(run):
            return run if ended_badly(run) else same_kind[0]
    return next(iter(same_kind), None)

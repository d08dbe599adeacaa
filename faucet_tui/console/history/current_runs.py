"""Which runs matter now. Each function takes them live first, then the last to end."""

from collections.abc import Container, Sequence

from faucet_tui.control.messages import RunKind, RunSnapshot, ended_badly, failed_to_start


def current_runs(runs: Sequence[RunSnapshot], launched: Container[str] = ()) -> list[RunSnapshot]:
    """Every live run, and the last of each kind that has none live."""
    last = (_last(runs, "run", launched), _last(runs, "backfill", launched))
    return [
        *(run for run in runs if run.progress.live),
        *(run for run in last if run and not run.progress.live),
    ]


def to_monitor(runs: Sequence[RunSnapshot], launched: Container[str] = ()) -> RunSnapshot | None:
    """A backfill has a tab of its own, so it does not hide a run that was live beside it."""
    run, backfill = _last(runs, "run", launched), _last(runs, "backfill", launched)
    if run and backfill and not run.progress.live and run.taken_at < backfill.started_at:
        return backfill
    return run or backfill


def _last(runs: Sequence[RunSnapshot], kind: RunKind, launched: Container[str]) -> RunSnapshot | None:
    """False starts do not hide the failure that they follow, unless the user has just asked for one."""
    alike = [run for run in runs if run.kind == kind]
    for run in alike:
        if run.id in launched or not failed_to_start(run):
            return run if ended_badly(run) else alike[0]
    return next(iter(alike), None)

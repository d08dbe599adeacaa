"""Which of a config's ended runs are kept."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from faucet_tui.control.outcomes import false_start, went_wrong
from faucet_tui.control.records import RunFiles, files_of_runs

KEPT_RUNS = 50
KEPT_FAILURES = 10
KEPT_FALSE_STARTS = 10
KEPT_BYTES = 32 * 2**20

_ENDINGS = ("json", "log", "err", "lock")


@dataclass(frozen=True, slots=True)
class _Ended:
    files: RunFiles
    at: float
    size: int
    socket: str | None = None
    failed: bool = False
    false_start: bool = False


def prune(config: Path) -> None:
    """Each sort of run has its own allowance, so that no crowd of one pushes out another."""
    ended = [run for files in files_of_runs(config) if not files.alive and (run := _ended(files))]
    ended.sort(key=lambda run: run.at, reverse=True)
    runs = [run for run in ended if not run.false_start]
    failures = [run for run in runs if run.failed]
    false_starts = [run for run in ended if run.false_start]
    allowed = {*runs[:KEPT_RUNS], *failures[:KEPT_FAILURES], *false_starts[:KEPT_FALSE_STARTS]}
    always = {*runs[:1], *failures[:1], *false_starts[:1]}
    room = KEPT_BYTES - sum(run.size for run in always)
    for run in ended:
        if run not in always:
            room -= run.size if run in allowed else 0
            if run not in allowed or room < 0:
                _forget(run)


def _ended(files: RunFiles) -> _Ended | None:
    try:
        size = sum(path.stat().st_size for path in map(files.path, _ENDINGS) if path.exists())
        if (record := files.load()) is None:
            return _Ended(files, files.path("json").stat().st_mtime, size)
    except FileNotFoundError:
        # Another launch is pruning too.
        return None
    run = record.snapshot
    crashed = run.progress.live
    return _Ended(files, run.taken_at, size, record.socket, crashed or went_wrong(run), false_start(run))


def _forget(run: _Ended) -> None:
    with suppress(OSError):
        for ending in _ENDINGS:
            run.files.path(ending).unlink(missing_ok=True)
        if run.socket:
            Path(run.socket).unlink(missing_ok=True)
        # Rows that it wrote to its standard output are data, and stay.
        if not run.files.path("out").stat().st_size:
            run.files.path("out").unlink()

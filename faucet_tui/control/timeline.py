"""Reads a run's history, and samples the records that pass through it. Every call blocks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from faucet_tui.control.history import History
from faucet_tui.control.messages import Event, GetTail, GetTimeline, Series, Tail, Timeline
from faucet_tui.control.records import RunFiles
from faucet_tui.control.runs import cached_record, request
from faucet_tui.core.errors import FaucetError

__all__ = ["Event", "Series", "Tail", "Timeline", "get_tail", "get_timeline"]


def get_timeline(
    config: Path,
    run_id: str,
    span_s: float | None,
    points: int,
    partitions: Sequence[tuple[str, str]] = (),
    *,
    partition_points: int | None = None,
    until: float | None = None,
) -> Timeline:
    """Gives the last `span_s` seconds of a live, ended or crashed run, or all of it for None.

    `partitions` are pairs of matrix row and partition id. A run that kept no history has only unknown points.
    Raises FaucetError if there is no such run.
    """
    query = GetTimeline(span_s, points, list(partitions), partition_points, until)
    files = RunFiles.of(config, run_id)
    if (record := cached_record(files)) is None:
        raise FaucetError(f"there is no record of run {run_id}")
    if record.snapshot.progress.live:
        # One that has crashed, hangs or is of an earlier release has only what it stored.
        with suppress(FaucetError):
            if timeline := request(config, run_id, query).timeline:
                return timeline
    try:
        status = files.path("history").stat()
        history = _stored(files, (status.st_ino, status.st_mtime_ns, status.st_size))
    except OSError:
        history = History()
    return history.timeline(query, record.snapshot.started_at, live=False)


def get_tail(config: Path, run_id: str, row: str, stage: int) -> Tail:
    """Samples the records that lately left a stage, given by its index in `RowProgress.stages`.

    The run samples only while it is asked, so ask about once a second. Without records, `note` says why.
    """
    try:
        return request(config, run_id, GetTail(row, stage)).tail or Tail()
    except FaucetError as error:
        return Tail(note=str(error))


@lru_cache(maxsize=2)
def _stored(files: RunFiles, version: object) -> History:
    return History.decode(files.path("history").read_bytes())

"""The progress of several rows as that of one run."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from faucet_tui.control.messages import PartitionSnapshot, Progress, RunState


def merged(parts: Sequence[Progress]) -> Progress:
    """Each part has one row. No remedy is kept of several: a flag would apply to the other rows too."""
    if len(parts) == 1:
        return parts[0]
    live = [part for part in parts if part.live]
    errors = [f"row {part.rows[0].id}: {part.error}" for part in parts if part.error]
    return Progress(
        state=_state(parts),
        error="\n".join(errors) or None,
        rows_read=sum(part.rows_read for part in parts),
        rows_written=sum(part.rows_written for part in parts),
        dead_letters=sum(part.dead_letters for part in parts),
        read_rate=_of_known(sum, (part.read_rate for part in live)),
        write_rate=_of_known(sum, (part.write_rate for part in live)),
        partitions=[partition for part in parts for partition in _partitions(part)],
        rows=[row for part in parts for row in part.rows],
        unacknowledged_s=_of_known(max, (part.unacknowledged_s for part in live)),
        last_commit_s=_of_known(max, (part.last_commit_s for part in live or parts)),
        drain_left_s=_of_known(max, (part.drain_left_s for part in live)),
        abandoned_batches=sum(part.abandoned_batches for part in parts),
        dry_run=parts[0].dry_run,
        limit=parts[0].limit,
    )


def _state(parts: Sequence[Progress]) -> RunState:
    states = {part.rows[0].state for part in parts}
    if not any(part.live for part in parts):
        return "failed" if "failed" in states else "completed" if states == {"completed"} else "stopped"
    if states <= {"queued", "starting"}:
        return "starting"
    return "draining" if "draining" in states and not states & {"starting", "running"} else "running"


def _partitions(part: Progress) -> Sequence[PartitionSnapshot]:
    if part.live:
        return part.partitions
    # Its row has ended while others may go on, so nothing of it moves or counts down.
    return [replace(partition, rate=None, fails_in_s=None) for partition in part.partitions]


def _of_known(combine: Callable[[list[float]], float], values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return combine(known) if known else None

"""Reads the snapshots of a config's runs, and sends them commands. Every call blocks."""

import socket
from collections.abc import Callable, Container, Iterable
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from faucet_tui.control.messages import UNIT_STATE_CODES, Command, GetSnapshot, Repair, Reply, RunSnapshot
from faucet_tui.control.records import UNDECODABLE, Record, RunFiles, files_of_runs
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.sizes import MIB, format_size

_ANSWER_WAIT = 3.0
_REPAIR_WAIT = 120.0
"""A rewind may have to read a file, or ask a broker."""
NO_LOG = 2**62
MOST_REPLY_BYTES = 256 * MIB


def list_runs(
    config: Path, *, ask: bool = True, brief: bool = False, skip: Container[str] = ()
) -> list[RunSnapshot]:
    """Lists the runs in order, without log lines. Without `ask`, live ones are as they were last stored.

    With `brief`, an ended run has one partition at most, and is not read anew each time. The runs
    whose ids are in `skip` are left out.
    """
    found = (
        _snapshot(files, NO_LOG, ask=ask, brief=brief)
        for files in files_of_runs(config)
        if files.id not in skip
    )
    return sort_runs(filter(None, found))


def sort_runs(runs: Iterable[RunSnapshot]) -> list[RunSnapshot]:
    """Puts live runs first, then the most recently ended."""
    # By its end: a long run matters more than a second one that it turned away meanwhile.
    return sorted(runs, key=lambda run: (0, -run.started_at) if run.progress.live else (1, -run.taken_at))


def get_snapshot(config: Path, run_id: str, log_after: int = 0) -> RunSnapshot:
    """Asks a live run for its snapshot, or reads the stored one. Raises FaucetError if there is none."""
    if run := _snapshot(RunFiles.of(config, run_id), log_after):
        return run
    raise FaucetError(f"there is no record of run {run_id}")


def send(config: Path, run_id: str, command: Command) -> str:
    """Sends a command, and returns what the run did. Raises FaucetError if it refuses."""
    return request(config, run_id, command).message


def request(config: Path, run_id: str, command: Command) -> Reply:
    """Sends a command to a live run, and returns its reply. Raises FaucetError if it refuses."""
    files = RunFiles.of(config, run_id)
    record = cached_record(files)
    if record is None or not files.alive:
        raise FaucetError(f"run {run_id} has ended")
    try:
        reply = _ask(record, command)
    except (OSError, FaucetError) as error:
        pid = record.snapshot.pid
        raise FaucetError(f"run {run_id} does not answer ({explain(error)}); its process is {pid}") from error
    if reply.error and reply.error.startswith("ValidationError"):
        raise FaucetError(f"run {run_id} was started by another release, which cannot do that")
    if reply.error:
        raise FaucetError(reply.error)
    return reply


def _snapshot(
    files: RunFiles, log_after: int, *, ask: bool = True, brief: bool = False
) -> RunSnapshot | None:
    record = cached_record(files)
    if record and not record.snapshot.progress.live and brief:
        return record.snapshot
    if record and record.snapshot.progress.live and files.alive:
        if not ask:
            return record.snapshot
        try:
            if answer := _ask(record, GetSnapshot(log_after)).snapshot:
                return answer
        except (OSError, FaucetError):
            pass
    # In this order: a run stores its outcome before it lets go of its lock.
    alive = bool(record and record.snapshot.progress.live and files.alive)
    if (record := cached_record(files) if brief else files.load()) is None:
        return None
    run = record.snapshot
    if log_after < NO_LOG:
        run = replace(run, log=[line for line in files.load_log() if line.number > log_after])
    if not run.progress.live:
        return run
    return replace(run, responding=False) if alive else _crashed(run)


def _crashed(run: RunSnapshot) -> RunSnapshot:
    backfill = run.progress.backfill
    if backfill:
        states = backfill.states.replace(UNIT_STATE_CODES["running"], UNIT_STATE_CODES["queued"])
        backfill = replace(backfill, states=states, eta_s=None, paused=False)
    again = "resume it" if run.kind == "backfill" else "run it again"
    error = f"process {run.pid} exited unexpectedly, or was killed; no row is lost if you {again}"
    progress = replace(
        run.progress,
        state="crashed",
        error=error,
        read_rate=None,
        write_rate=None,
        drain_left_s=None,
        backfill=backfill,
    )
    return replace(run, progress=progress)


def cached_record(files: RunFiles) -> Record | None:
    """Reads a run's record, unless it is unchanged. That of an ended run has one partition at most."""
    try:
        status = files.path("json").stat()
    except FileNotFoundError:
        return None
    return _loader(files)((status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=128)
def _loader(files: RunFiles) -> Callable[[object], Record | None]:
    """Caches the latest version of each record: a live run stores another every two seconds."""
    return lru_cache(maxsize=1)(lambda version: _abridged(files.load()))


def _abridged(record: Record | None) -> Record | None:
    """Keeps one partition of an ended run, a failing one if any, as 50 runs of 1,000 would take 30 MiB."""
    if record is None or (progress := record.snapshot.progress).live:
        return record
    kept = ([each for each in progress.partitions if each.error] or progress.partitions)[:1]
    return replace(record, snapshot=replace(record.snapshot, progress=replace(progress, partitions=kept)))


def _ask(record: Record, command: Command) -> Reply:
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(_REPAIR_WAIT if isinstance(command, Repair) else _ANSWER_WAIT)
        link.connect(record.socket)
        link.sendall(msgspec.json.encode(command) + b"\n")
        with link.makefile("rb") as lines:
            line = lines.readline(MOST_REPLY_BYTES + 1)
    if len(line) > MOST_REPLY_BYTES:
        raise FaucetError(f"its reply is longer than {format_size(MOST_REPLY_BYTES)}, the limit")
    try:
        return msgspec.json.decode(line, type=Reply)
    except UNDECODABLE as error:
        raise FaucetError(
            f"its reply cannot be read: {error}" if line else "it closed the connection"
        ) from None

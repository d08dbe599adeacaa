"""A run's presence for those who watch it: its lock, its socket and its stored record."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from faucet_tui.control.messages import Command, Reply, RunSnapshot
from faucet_tui.control.records import Record, RunFiles
from faucet_tui.control.retention import prune
from faucet_tui.core.folders import state_folder
from faucet_tui.core.locks import FileLock
from faucet_tui.worker.json_log import name_in_log
from faucet_tui.worker.server import ControlServer

log = logging.getLogger(__name__)


class Presence:
    """A read-only or full home folder costs the run its watchers, never its rows."""

    def __init__(self, config: Path, run_id: str, answer: Callable[[Command], Reply]) -> None:
        name_in_log(run_id=run_id)
        self._files = RunFiles.of(config, run_id)
        self._server: ControlServer | None = None
        self._lock: FileLock | None = None
        self._logged = 0
        self._warned = False
        with self._tolerating():
            self._files.make_folder()
            self._lock = FileLock.wait_for(self._files.path("lock"))
            self._server = ControlServer(run_id, answer)
            prune(config)

    def store(self, snapshot: RunSnapshot) -> None:
        if self._server is None:
            return
        record = Record(socket=str(self._server.path), snapshot=replace(snapshot, log=[]))
        if snapshot.log and snapshot.log[-1].number > self._logged:
            with self._tolerating():
                self._files.save_log(snapshot.log)
                self._logged = snapshot.log[-1].number
        with self._tolerating():
            try:
                self._files.save(record)
            except OSError:
                if snapshot.progress.live:
                    raise
                # The last record would pass for a crash. Without it, there may be room for this one.
                self._files.path("json").unlink(missing_ok=True)
                self._files.save(record)

    def close(self) -> None:
        if self._server:
            self._server.close()
        if self._lock:
            # Old runs are pruned by their records.
            with suppress(OSError):
                if not self._files.path("json").exists():
                    self._files.path("log").unlink(missing_ok=True)
                    self._files.path("lock").unlink()
            self._lock.release()

    @contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                log.warning(
                    "status, stop and the console may not see this run, as %s cannot be written: %s; "
                    "mend that, or set FAUCET_TUI_HOME to another folder",
                    *(state_folder(), error.strerror or error),
                )

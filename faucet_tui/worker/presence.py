"""A run's presence for those who watch it: its lock, its socket and its stored record."""

import logging
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from faucet_tui.control.messages import Command, Reply, RunSnapshot
from faucet_tui.control.records import Record, RunFiles
from faucet_tui.control.retention import prune
from faucet_tui.core.errors import explain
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
        try:
            self._files.make_folder()
            self._lock = FileLock.wait_for(self._files.path("lock"))
            self._server = ControlServer(run_id, answer)
            prune(config)
        except OSError as error:
            self._warn(error)

    def store(self, snapshot: RunSnapshot) -> None:
        if self._server is None:
            return
        try:
            if snapshot.log and snapshot.log[-1].number > self._logged:
                self._files.save_log(snapshot.log)
                self._logged = snapshot.log[-1].number
            self._files.save(Record(socket=str(self._server.path), snapshot=replace(snapshot, log=[])))
        except OSError as error:
            self._warn(error)

    def close(self) -> None:
        if self._server:
            self._server.close()
        if self._lock:
            self._lock.release()

    def _warn(self, error: OSError) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "status, stop and the console may not see this run: %s; "
                "set FAUCET_TUI_HOME to a writable folder",
                explain(error),
            )

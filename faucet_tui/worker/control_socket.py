"""Makes a run reachable by its clients: holds its lock, stores its record and serves its control socket."""

import logging
import os
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from faucet_tui.control.messages import Command, Reply, RunSnapshot
from faucet_tui.control.recorder import Recorder
from faucet_tui.control.records import Record, RunFiles, prune
from faucet_tui.core.errors import explain
from faucet_tui.core.folders import state_folder
from faucet_tui.core.locks import FileLock
from faucet_tui.core.sizes import format_size
from faucet_tui.worker.json_log import set_log_context

log = logging.getLogger(__name__)


_LONGEST_PATH = 100
"""The kernel's limit on a socket's path is 104 bytes on macOS."""
_LONGEST_COMMAND = 64 * 1024
_TOO_LONG = msgspec.json.encode(Reply(error=f"a command is at most {format_size(_LONGEST_COMMAND)}")) + b"\n"
_CLIENT_WAIT = 30.0
MOST_CLIENTS = 32

_decoder: msgspec.json.Decoder[Command] = msgspec.json.Decoder(Command)


class ControlServer:
    """Serves the control socket, which only its owner can open: a JSON line in, a JSON line out.

    Each client has its own thread, so one that stops reading blocks nothing else. Each also holds a
    descriptor and a reply, so past MOST_CLIENTS the one that has been idle for longest is disconnected.
    """

    def __init__(self, run_id: str, answer: Callable[[Command], Reply]) -> None:
        self._answer = answer
        self._lock = threading.Lock()
        self._awaited: dict[socket.socket, None] = {}
        """The clients that the server is waiting to read from or write to, the longest idle first."""
        self.path = state_folder().absolute() / "sockets" / run_id
        self._own_folder = len(os.fsencode(self.path)) > _LONGEST_PATH
        if self._own_folder:
            self.path = Path(tempfile.mkdtemp(prefix="faucet-tui-"), "socket")
        self.path.parent.mkdir(exist_ok=True, mode=0o700)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(os.fspath(self.path))
        self.path.chmod(0o600)
        self._listener.listen()
        threading.Thread(target=self._accept, name="control", daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self.path.unlink()
            if self._own_folder:
                self.path.parent.rmdir()
        self._listener.close()

    def _accept(self) -> None:
        while self._listener.fileno() >= 0:
            try:
                link, _ = self._listener.accept()
            except OSError:
                threading.Event().wait(0.1)
            else:
                self._await(link)
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: socket.socket) -> None:
        link.settimeout(_CLIENT_WAIT)
        with link, link.makefile("rb") as lines:
            with suppress(OSError):
                while line := lines.readline(_LONGEST_COMMAND + 1):
                    if len(line) > _LONGEST_COMMAND:  # Its rest must not pass for a command.
                        link.sendall(_TOO_LONG)
                        break
                    self._stop_awaiting(link)
                    reply = self._reply(line) + b"\n"
                    self._await(link)
                    link.sendall(reply)
            self._stop_awaiting(link)

    def _await(self, link: socket.socket) -> None:
        with self._lock:
            self._awaited[link] = None
            if len(self._awaited) > MOST_CLIENTS:
                silent = next(iter(self._awaited))
                del self._awaited[silent]
                with suppress(OSError):
                    silent.shutdown(socket.SHUT_RDWR)

    def _stop_awaiting(self, link: socket.socket) -> None:
        with self._lock:
            self._awaited.pop(link, None)

    def _reply(self, line: bytes) -> bytes:
        try:
            return msgspec.json.encode(self._answer(_decoder.decode(line)))
        except Exception as error:
            return msgspec.json.encode(Reply(error=explain(error)))


class RunRegistration:
    """Publishes a run's record and socket. If the home folder cannot be written, the run continues unseen."""

    def __init__(self, config: Path, run_id: str, answer: Callable[[Command], Reply]) -> None:
        set_log_context(run_id=run_id)
        self._files = RunFiles.of(config, run_id)
        self._server: ControlServer | None = None
        self._lock: FileLock | None = None
        self._logged = 0
        self._warned = False
        with self._ignoring_disk_errors():
            self._files.make_folder()
            self._lock = FileLock.wait_for(self._files.path("lock"))
            self._server = ControlServer(run_id, answer)
            prune(config)

    def store(self, snapshot: RunSnapshot) -> None:
        if self._server is None:
            return
        record = Record(socket=str(self._server.path), snapshot=replace(snapshot, log=[]))
        if snapshot.log and snapshot.log[-1].number > self._logged:
            with self._ignoring_disk_errors():
                self._files.save_log(snapshot.log)
                self._logged = snapshot.log[-1].number
        with self._ignoring_disk_errors():
            try:
                self._files.save(record)
            except OSError:
                if snapshot.progress.live:
                    raise
                # The last record would pass for a crash. Without it, there may be room for this one.
                self._files.path("json").unlink(missing_ok=True)
                self._files.save(record)

    def store_history(self, recorder: Recorder, *, last: bool = False) -> None:
        if self._server:
            with self._ignoring_disk_errors():
                recorder.save(self._files, last=last)

    def close(self) -> None:
        if self._server:
            self._server.close()
        if self._lock:
            # Old runs are pruned by their records.
            with suppress(OSError):
                if not self._files.path("json").exists():
                    self._files.path("log").unlink(missing_ok=True)
                    self._files.path("history").unlink(missing_ok=True)
                    self._files.path("lock").unlink()
            self._lock.release()

    @contextmanager
    def _ignoring_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._warned:
                self._warned = True
                log.warning(
                    "status, stop and the console may not see this run, as %s cannot be written: %s; "
                    "fix that, or set FAUCET_TUI_HOME to another folder",
                    *(state_folder(), error.strerror or error),
                )

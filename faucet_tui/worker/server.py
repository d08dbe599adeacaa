"""The control socket: a JSON line in, a JSON line out. Only its owner can open it."""

import os
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from faucet_tui.control.messages import Command, Reply
from faucet_tui.core.errors import explain
from faucet_tui.core.folders import state_folder

_LONGEST_PATH = 100
"""The kernel's limit on a socket's path is 104 bytes on macOS."""
_LONGEST_COMMAND = 64 * 1024
_CLIENT_WAIT = 30.0

_decoder: msgspec.json.Decoder[Command] = msgspec.json.Decoder(Command)


class ControlServer:
    """Each client has its own thread, so one that stops reading holds up nothing else."""

    def __init__(self, run_id: str, answer: Callable[[Command], Reply]) -> None:
        self._answer = answer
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
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: socket.socket) -> None:
        link.settimeout(_CLIENT_WAIT)
        with suppress(OSError), link, link.makefile("rb") as lines:
            while line := lines.readline(_LONGEST_COMMAND):
                link.sendall(self._reply(line) + b"\n")

    def _reply(self, line: bytes) -> bytes:
        try:
            return msgspec.json.encode(self._answer(_decoder.decode(line)))
        except Exception as error:
            return msgspec.json.encode(Reply(error=explain(error)))

import json
import socket
from contextlib import closing

from faucet_tui.core.folders import state_folder
from faucet_tui.worker.control_socket import ControlServer


def test_the_end_of_a_line_that_is_too_long_is_not_executed():
    obeyed = []
    state_folder().mkdir()
    with closing(ControlServer("run", obeyed.append)) as server, socket.socket(socket.AF_UNIX) as link:
        link.connect(str(server.path))
        link.sendall(b" " * 70_000 + b'{"type":"stop"}\n')
        with link.makefile("rb") as replies:
            assert json.loads(replies.readline())["error"] == "a command is at most 64KiB"
    assert not obeyed

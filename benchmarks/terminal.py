"""A program on a pseudo-terminal of 140×40: keys go in, and what it draws is waited for."""

import fcntl
import os
import re
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from contextlib import ExitStack, contextmanager

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[a-zA-Z]")
_PATIENCE_S = 30


class Terminal:
    def __init__(self, descriptor, pid):
        self._descriptor = descriptor
        self.pid = pid

    def press(self, keys, until=None):
        """Milliseconds until the program has drawn `until`."""
        started, drawn = time.perf_counter(), b""
        os.write(self._descriptor, keys.encode())
        while until and until.encode() not in _ESCAPES.sub(b"", drawn):
            left = started + _PATIENCE_S - time.perf_counter()
            if left < 0 or not select.select([self._descriptor], [], [], left)[0]:
                last = _ESCAPES.sub(b"", drawn).decode(errors="replace")[-2000:]
                sys.exit(f"{until!r} was never drawn; the last that was:\n{last}")
            drawn += os.read(self._descriptor, 1 << 16)
        return (time.perf_counter() - started) * 1000

    def wait(self, seconds):
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                os.read(self._descriptor, 1 << 16)


def environment(home):
    """Nothing of the user's own is read or written."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    folders = {"HOME": str(home), "FAUCET_TUI_HOME": str(home)}
    screen = {"TERM": "xterm-256color", "COLUMNS": "140", "LINES": "40"}
    return kept | folders | screen | {"PYTHONDONTWRITEBYTECODE": ""}


@contextmanager
def on_terminal(command, home):
    with ExitStack() as stack:
        ours, theirs = os.openpty()
        stack.callback(os.close, ours)
        stack.callback(os.close, theirs)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 140, 0, 0))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        process = stack.enter_context(subprocess.Popen(command, cwd=home, env=environment(home), **streams))
        stack.callback(process.kill)
        yield Terminal(ours, process.pid)


def report_times(name, times):
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"  {name:<18}median {statistics.median(times):5.0f} ms   p95 {p95:5.0f}   worst {max(times):5.0f}")

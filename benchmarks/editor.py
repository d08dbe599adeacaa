"""The console on a pseudo-terminal, timed from a key going in to its effect coming out."""

import fcntl
import os
import random
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import FOLDER

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$ ]*[a-zA-Z]")
_OPEN = (
    "from faucet_tui.cli.open import open_console as run; import pathlib, sys; run(pathlib.Path(sys.argv[1]))"
)
_NO_VALIDATION = """
from faucet_tui.console.config.tab import ConfigTab
first = ConfigTab.validate
async def once(tab):
    return tab.loaded or await first(tab)
ConfigTab.validate = once
"""
_PIPELINE = """\
pipeline:
  source:
    type: csv
    config:
      path: in.csv
  sink:
    type: jsonl
    config:
      path: out.jsonl
vars:
"""


class Terminal:
    def __init__(self, descriptor):
        self._descriptor = descriptor

    def press(self, keys, until=None):
        """Milliseconds until the console has drawn `until`."""
        started, drawn = time.perf_counter(), b""
        os.write(self._descriptor, keys.encode())
        while until and until.encode() not in _ESCAPES.sub(b"", drawn):
            if not select.select([self._descriptor], [], [], 30)[0]:
                sys.exit(f"the console never drew {until!r}")
            drawn += os.read(self._descriptor, 1 << 16)
        return (time.perf_counter() - started) * 1000

    def wait(self, seconds):
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                os.read(self._descriptor, 1 << 16)


@contextmanager
def _console(lines, prelude=""):
    """At 140×40, with the cursor at the end of the first line: `name: n`."""
    head = "name: n\n" + _PIPELINE
    variables = "".join(f"  name_{n}: value {n}\n" for n in range(lines - head.count("\n")))
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 140, 0, 0))
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        config = Path(folder, "orders.yaml")
        config.write_text(head + variables)
        environment = {**os.environ, "FAUCET_TUI_HOME": folder, "TERM": "xterm-256color"}
        environment |= {"COLUMNS": "140", "LINES": "40", "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", prelude + _OPEN, config]
        with subprocess.Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment
        ) as process:
            try:
                terminal = Terminal(ours)
                terminal.press("", until="✓ valid")
                terminal.press("\x05")
                terminal.wait(1)
                yield terminal
            finally:
                process.kill()
                os.close(ours)
                os.close(theirs)


def _diagnostics(count):
    with _console(200) as terminal:
        terminal.press("\rvers: 1\x1b[D\x1b[D\x1b[D", until="unknown key")
        for _ in range(count):
            terminal.press("ion", until="✓ valid")
            terminal.wait(0.3)
            terminal.press("\x7f\x7f")
            terminal.wait(0.03)
            yield terminal.press("\x7f", until="unknown key 'vers'")
            terminal.wait(0.3)


def _keystrokes(terminal, seed):
    """The gaps are long enough for validation to start, so that many keys arrive in the middle of it."""
    dice = random.Random(seed)
    for _ in range(20):
        letter = dice.choice("QWXZJK")
        typed = f"n{letter}"
        yield terminal.press(letter, until=typed)
        terminal.wait(dice.uniform(0.03, 0.3))
        terminal.press("\x7f")
        terminal.wait(dice.uniform(0.5, 0.8))


def _report(name, times):
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"  {name:<18}median {statistics.median(times):5.0f} ms   p95 {p95:5.0f}   worst {max(times):5.0f}")


def editor(_rows, rounds):
    diagnostics = list(_diagnostics(rounds * 4))
    print(f"\nlast key to diagnostic on screen, 200 lines ({len(diagnostics)} times; target 250 ms)")
    _report("diagnostic", diagnostics)
    on, off = [], []
    with _console(2000) as validating, _console(2000, _NO_VALIDATION) as idle:
        for seed in range(rounds):
            for terminal, times in ((validating, on), (idle, off)):
                times += _keystrokes(terminal, seed)
                terminal.wait(1)
    print(f"key to letter on screen, 2,000 lines ({len(on)} keys each, in turns)")
    _report("validation on", on)
    _report("validation off", off)
    print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")

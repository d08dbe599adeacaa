"""The console on a pseudo-terminal, timed from a key going in to its effect coming out."""

import random
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.folders import SCRATCH
from benchmarks.report import report_load
from benchmarks.terminal import on_terminal, report_times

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


@contextmanager
def _console(lines, prelude=""):
    """At 140×40, with the cursor at the end of the first line: `name: n`."""
    head = "name: n\n" + _PIPELINE
    variables = "".join(f"  name_{n}: value {n}\n" for n in range(lines - head.count("\n")))
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        config = Path(folder, "orders.yaml")
        config.write_text(head + variables)
        with on_terminal([sys.executable, "-c", prelude + _OPEN, config], folder) as terminal:
            terminal.press("", until="✓ valid")
            terminal.press("\x05")
            terminal.wait(1)
            yield terminal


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


def _keystrokes(terminal, seed, pause):
    dice = random.Random(seed)
    for _ in range(12):
        letter = dice.choice("QWXZJK")
        terminal.wait(pause + dice.uniform(0, 0.3))
        yield terminal.press(letter, until=f"n{letter}")
        terminal.press("\x7f")


def editor(_rows, rounds):
    diagnostics = list(_diagnostics(rounds * 4))
    print(f"\nlast key to diagnostic on screen, 200 lines ({len(diagnostics)} times; target 250 ms)")
    report_times("diagnostic", diagnostics)
    on, off = [], []
    with _console(2000) as validating, _console(2000, _NO_VALIDATION) as idle:
        for seed in range(rounds):
            # Validation starts after half a second's pause, so these keys arrive in the middle of it.
            on += _keystrokes(validating, seed, pause=0.5)
            validating.wait(1)
            off += _keystrokes(idle, seed, pause=0.1)
    print(f"key to letter on screen, 2,000 lines ({len(on)} keys each, in turns)")
    report_times("validation on", on)
    report_times("validation off", off)
    report_load()

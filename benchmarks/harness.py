"""Runs contenders in turn as whole processes, checks that they agree, and prints the ratios."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(".bench").resolve()
PEER_PYTHON = FOLDER / "peers" / "bin" / "python"

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass
class Contender:
    name: str
    command: Sequence
    digest: Callable[[], object]
    """What it produced, in a form that is equal for all who did the job right."""
    reset: Callable[[], object] = lambda: None
    seconds: list = field(default_factory=list)
    peaks: list = field(default_factory=list)


def ours(name, source, sink, **blocks):
    """The command that runs this pipeline, with checkpoints and fsync as they are by default."""
    config = FOLDER / f"{name}.json"
    config.write_text(json.dumps({"pipeline": {"source": source, "sink": sink}, **blocks}))
    return [sys.executable, "-m", "faucet_tui", "run", config]


def measure(command):
    """Wall seconds and peak resident MiB."""
    environment = {**os.environ, "FAUCET_TUI_HOME": str(FOLDER / "home")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    log = FOLDER / "last.log"
    with log.open("w") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=FOLDER, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} failed:\n{log.read_text()}")
    return seconds, usage.ru_maxrss * _RSS_UNIT / 2**20


def compare(title, contenders, rounds):
    """The first contender is the yardstick. A first round warms the caches and is not counted."""
    digests = {}
    for round_ in range(rounds + 1):
        for contender in contenders:
            contender.reset()
            os.sync()
            seconds, peak = measure(contender.command)
            if round_:
                contender.seconds.append(seconds)
                contender.peaks.append(peak)
            else:
                digests[contender.name] = contender.digest()
        if len(set(digests.values())) > 1:
            sys.exit(f"{title}: the outputs differ: {digests}")
    yardstick = statistics.median(contenders[0].seconds)
    print(f"\n{title} (median of {rounds}; outputs agree)")
    for contender in contenders:
        median, spread = statistics.median(contender.seconds), contender.seconds
        print(
            f"  {contender.name:<22}{median:6.2f} s  ({min(spread):.2f}–{max(spread):.2f})"
            f"{median / yardstick:7.2f}×{max(contender.peaks):7.0f} MiB"
        )

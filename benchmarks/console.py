"""What the console costs: to start, to leave open, and to watch a busy run with."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from benchmarks.folders import PEER_PYTHON, SCRATCH
from benchmarks.report import report_load
from benchmarks.terminal import environment, on_terminal, report_times

_OURS = [sys.executable, "-m", "faucet_tui"]
_HARLEQUIN = [PEER_PYTHON.with_name("harlequin"), "--no-download-tzdata", "--locale", "C"]
_F3, _HOME, _DOWN = "\x1bOR", "\x1b[H", "\x1b[B"


@contextmanager
def _config(**datagen):
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        config = Path(folder, "orders.yaml")
        config.write_text(
            "pipeline:\n"
            f"  source:\n    type: datagen\n    config: {json.dumps(datagen)}\n"
            "  sink:\n    type: stdout\n"
            "  state:\n    type: file\n    config:\n      path: state\n"
        )
        yield config


def _console(config):
    return on_terminal([*_OURS, "open", config], config.parent)


@contextmanager
def _run(config):
    folder = config.parent
    with (folder / "run.log").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": log}
        with subprocess.Popen([*_OURS, "run", config], cwd=folder, env=environment(folder), **streams) as run:
            try:
                yield run
                if run.poll():
                    sys.exit(f"the run failed:\n{Path(log.name).read_text()}")
            finally:
                run.kill()


@contextmanager
def _watching_a_run(tick):
    """Each of its 1,000 partitions writes a batch every `tick`."""
    with _config(partitions=1000, tick_interval=tick) as config, _run(config), _console(config) as terminal:
        terminal.press("", until="datagen")
        terminal.press(_F3, until="1,000 partitions")
        terminal.wait(3)
        yield terminal


def _cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def _resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / 2**20


def _report_cost(name, terminal, seconds):
    before = _cpu_seconds(terminal.pid)
    terminal.wait(seconds)
    share = (_cpu_seconds(terminal.pid) - before) / seconds
    print(f"  {name:<18}{share:6.1%} of a core {_resident_mib(terminal.pid):5.0f} MiB")


def _report_ratios(taken):
    """From each contender's rounds of wall and CPU seconds. The first is the yardstick."""
    medians = {name: [*map(statistics.median, zip(*each, strict=True))] for name, each in taken.items()}
    base_wall, base_cpu = next(iter(medians.values()))
    for name, (wall, cpu) in medians.items():
        print(f"  {name:<18}{wall:5.2f} s {wall / base_wall:5.2f}×   CPU {cpu:5.2f} s {cpu / base_cpu:5.2f}×")
    report_load()


def first_frame(_rows, rounds):
    """Harlequin's editor comes some frames after its catalog's title; ours must show the config's text.

    A first round warms the caches and is not counted.
    """
    with _config() as config:
        contenders = {
            "Harlequin": (_HARLEQUIN, "Data Catalog"),
            "faucet-tui": ([*_OURS, "open", config], "type: datagen"),
        }
        taken = {name: [] for name in contenders}
        for _ in range(rounds + 1):
            for name, (command, text) in contenders.items():
                started = time.perf_counter()
                with on_terminal(command, config.parent) as terminal:
                    terminal.press("", until=text)
                    taken[name].append((time.perf_counter() - started, _cpu_seconds(terminal.pid)))
    print(f"\nthe first frame (median of {rounds}; target 0.6×)")
    _report_ratios({name: each[1:] for name, each in taken.items()})


def idle(_rows, rounds):
    print(f"\nthe console with no run ({rounds * 2} s on each tab; targets 1.5% and 90 MiB)")
    with _config() as config, _console(config) as terminal:
        terminal.press("", until="✓ valid")
        for name, key in (("Config", ""), ("Monitor", _F3)):
            terminal.press(key)
            terminal.wait(2)
            _report_cost(name, terminal, rounds * 2)
    report_load()


def _keys(terminal, rounds):
    """Each is timed until the cursor is drawn on the next partition. The gaps keep no step with snapshots."""
    dice = random.Random(0)
    terminal.press("s", until="by name")
    for _ in range(rounds):
        terminal.press(_HOME)
        for partition in range(1, 21):
            terminal.wait(dice.uniform(0.05, 0.15))
            yield terminal.press(_DOWN, until=f"▸ storefront:{partition} ")


def busy(_rows, rounds):
    print("\nthe Monitor on 1,000 busy partitions (targets 10%, 90 MiB and 100 ms)")
    with _watching_a_run("1s") as terminal:
        _report_cost("watching", terminal, rounds * 2)
        report_times("key to frame", list(_keys(terminal, rounds)))
    report_load()


def fleet(_rows, rounds):
    print("\nthe home screen on 200 pipelines, of which 4 are live (targets 10%, 110 MiB and 100 ms)")
    with _config(partitions=4) as config, ExitStack() as stack:
        folder = config.parent
        configs = [config.with_name(f"pipeline-{number:03}.yaml") for number in range(199)]
        for each in configs:
            each.write_text(f"name: {each.stem}\n{config.read_text()}")
        for each in configs[3:13]:
            command = [*_OURS, "run", each, "--limit", "10"]
            subprocess.run(command, cwd=folder, env=environment(folder), capture_output=True, check=True)
        for each in (config, *configs[:3]):
            stack.enter_context(_run(each))
        terminal = stack.enter_context(on_terminal([*_OURS, "open", folder], folder))
        terminal.press("", until="4 running")
        terminal.wait(8)  # Every config is validated once.
        _report_cost("watching", terminal, rounds * 2)
        dice, times = random.Random(0), []
        for number in range(40):
            terminal.wait(dice.uniform(0.05, 0.15))
            times.append(terminal.press(_DOWN, until=f"─ pipeline-{number:03} ─"))
        report_times("key to frame", times)
    report_load()


def memory(_rows, _rounds):
    minutes = float(os.environ.get("MINUTES", "10"))
    print(f"\nthe Monitor on 1,000 partitions for {minutes:g} minutes (target: flat, under 90 MiB)")
    with _watching_a_run("5s") as terminal:
        for tenth in range(1, 11):
            _report_cost(f"at {minutes * tenth / 10:g} min", terminal, minutes * 6)
    report_load()


def _timed_run(config, wait):
    """Wall and CPU seconds."""
    started, before = time.perf_counter(), sum(os.times()[2:4])
    with _run(config) as run:
        wait(run)
    return time.perf_counter() - started, sum(os.times()[2:4]) - before


def _unwatched(config):
    return _timed_run(config, subprocess.Popen.wait)


def _watched(config):
    def watch(run):
        terminal.press("", until="1,000 partitions")
        while run.poll() is None:
            terminal.wait(0.01)

    with _console(config) as terminal:
        terminal.press("", until="✓ valid")
        terminal.press(_F3)
        terminal.wait(0.5)
        return _timed_run(config, watch)


def watched(rows, rounds):
    ways = {"unwatched": _unwatched, "watched": _watched}
    taken = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            with _config(partitions=1000, tick_interval="0s", count=rows * 2) as config:
                taken[name].append(way(config))
    print(f"\n{rows * 2:,} rows from 1,000 partitions at full speed (median of {rounds}; target 1.10×)")
    _report_ratios(taken)

"""Each tab, cell for cell. After a change that is meant: UPDATE_SNAPSHOTS=1 pytest, and read the diff."""

import asyncio
import itertools
import os
import re
import string
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from faucet_tui.console import run_watcher
from faucet_tui.console.monitor import tab as monitor_tab
from faucet_tui.control.messages import (
    Blocker,
    GetTimeline,
    LogLine,
    PartitionSnapshot,
    RowProgress,
    StageProgress,
    StageStats,
)
from faucet_tui.control.recorder import Recorder
from faucet_tui.core.resources import bundled
from tests.support.backfill_tab import CONFIG
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config
from tests.support.tabs import run_snapshot

SNAPSHOTS = Path(__file__).with_name("snapshots")
SIZES = ((80, 24), (140, 40))
NOW = 1_714_533_164.0
REFUSAL = "table orders refused a record: CHECK constraint failed: amount >= 0"


@pytest.fixture(autouse=True)
def same_everywhere():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.delenv("NO_COLOR", raising=False)
        patch.setattr(time, "time", lambda: NOW)
        time.tzset()
        yield
    time.tzset()


def cells(app):
    """The screen's text, then each line's runs of style as `letter` and width, then what the letters are."""
    strips, letters, runs = app.screen._compositor.render_strips(), {}, []
    for strip in strips:
        groups = itertools.groupby((each for each in strip if each.text), lambda each: look_of(each.style))
        runs.append(
            " ".join(
                letters.setdefault(look, string.ascii_letters[len(letters)])
                + str(sum(each.cell_length for each in group))
                for look, group in groups
            )
        )
    legend = [f"{letter} {look}" for look, letter in letters.items()]
    return "\n".join([*(strip.text.rstrip() for strip in strips), "", *runs, "", *legend, ""])


def look_of(style):
    if not style:
        return "plain"
    colours = (each.get_truecolor().hex if each else "none" for each in (style.color, style.bgcolor))
    effects = (name for name in ("bold", "dim", "italic", "underline", "reverse") if getattr(style, name))
    return " ".join([" on ".join(colours), *effects])


async def matches(user, name, sizes=SIZES):
    """At each size the screen must come to match, however long drawing takes."""
    for width, height in sizes:
        await user.pilot.resize_terminal(width, height)
        path = SNAPSHOTS / f"{name}-{width}x{height}.txt"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            await user.pilot.pause(2)
            path.write_text(cells(user.app), "utf-8")
        expected, deadline = path.read_text("utf-8"), time.monotonic() + 45
        while cells(user.app) != expected and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        assert cells(user.app) == expected
    await repaints_in_another_theme(user.app)


async def repaints_in_another_theme(app):
    dark = set(re.findall("#[0-9a-f]{6}", (bundled("themes") / "dark.yaml").read_text()))

    def stale():
        strips = app.screen._compositor.render_strips()
        return [
            each.text
            for strip in strips
            for each in strip
            if each.text.strip() and dark & set(look_of(each.style).split())
        ]

    assert stale()
    await app._apply_theme("light")
    deadline = time.monotonic() + 10
    while stale() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
    assert stale() == []
    await app._apply_theme("dark")


def stalled_run():
    flowing = PartitionSnapshot(
        id="orders:0",
        state="running",
        pending=2,
        max_pending=64,
        position="offset 1,322,907",
        lag=310,
        rate=23_000,
        rows_written=1_322_907,
        oldest_pending_s=0.2,
    )
    stalled = replace(
        flowing,
        id="orders:3",
        state="stalled",
        pending=64,
        position="offset 1,204,118",
        lag=118_000,
        rate=0,
        rows_written=1_204_118,
        oldest_pending_s=49,
        stalled_s=47,
        fails_in_s=73,
        error=REFUSAL,
        batches="fwww" + "q" * 60,
        blocker=Blocker(
            span="offsets 1,204,118 to 1,204,629",
            stage="write",
            attempts=1,
            failed_at=NOW - 47,
            record='{"id": 88121, "amount": -4.5}',
        ),
    )
    retrying = replace(flowing, id="orders:1", state="retrying", pending=19, lag=12_000, error="it is locked")
    idle = replace(flowing, id="orders:2", state="idle", pending=0, lag=0, rate=0, oldest_pending_s=None)
    row = RowProgress(
        id="row-0", source="kafka", sink="sqlite", state="running", dlq="jsonl", rewind_hint="an offset"
    )
    row.stages = [
        StageProgress(kind="source", name="kafka", rate=48_200, busy=0.1),
        StageProgress(kind="transform", name="filter", rows_in=100, rows_out=96, rate=46_000, busy=0.05),
        StageProgress(kind="sink", name="sqlite", rate=46_000, busy=0.62),
    ]
    run = run_snapshot(
        partitions=[flowing, retrying, idle, stalled],
        rows=[row],
        rows_read=5_216_000,
        rows_written=5_172_839,
        read_rate=48_200,
        write_rate=46_000,
        last_commit_s=2,
    )
    run = replace(run, cpu=0.41, memory_bytes=140 * 2**20, trend=[67_000] * 7 + [46_000] * 23)
    return replace(run, source="kafka orders", log=[LogLine(1, NOW - 47, "ERROR", f"orders:3: {REFUSAL}")])


def timelines_of(run):
    """Records twelve healthy minutes that end in the run's stall."""
    recorder, read, age = Recorder(), 0, round(run.taken_at - run.started_at)
    for at in range(4, age + 1, 4):
        stalled_s, wave = at - age + 47, at * 7 % 11
        *others, last = run.progress.partitions
        share = max(0, stalled_s) / 47
        last = replace(
            last, lag=round(last.lag * share), pending=max(2, round(64 * share)), stalled_s=stalled_s
        )
        partitions = [*others, last if share else replace(last, state="running", stalled_s=None)]
        read += 4 * (48_200 if share else 70_000 + 400 * wave)
        seconds = (at, at, 0, min(at, age - 47))
        write = StageStats(durations=[], p50_s=0.004, p99_s=0.02 + wave / 1000)
        progress = replace(
            run.progress,
            partitions=[
                replace(each, rows_written=23_000 * s) for each, s in zip(partitions, seconds, strict=True)
            ],
            rows=[replace(run.progress.rows[0], effort={"write": write})],
            rows_read=read,
            rows_written=round(read * 0.96),
        )
        recorder.observe(progress, at, 0.4 + wave / 100, run.memory_bytes)
    return lambda _, __, span, points, keys=(), partition_points=0: recorder.timeline(
        GetTimeline(span, points, keys, partition_points), run.started_at
    )


async def test_the_config_tab_with_an_error_matches_its_snapshot():
    async with console(write_config(CSV_TO_JSONL.replace("path: out", "pth: out"))) as user:
        await matches(user, "config")


async def test_the_monitor_with_a_stall_matches_its_snapshot(monkeypatch):
    run = stalled_run()
    monkeypatch.setattr(run_watcher, "list_runs", lambda *_, **__: [replace(run, log=[])])
    monkeypatch.setattr(run_watcher, "get_snapshot", lambda _, __, after=0: replace(run, log=run.log[after:]))
    monkeypatch.setattr(monitor_tab, "get_timeline", timelines_of(run))
    async with console(write_config(CONFIG)) as user:
        await matches(user, "monitor", (*SIZES, (200, 55)))

"""What the header says, worst first."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from faucet_tui.config.loading import Loaded
from faucet_tui.control.messages import PartitionSnapshot, RunSnapshot
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.text import compact, counted

Tone = Literal["bad", "warn", "good", "muted"]


class Rank(IntEnum):
    SILENT = 0
    STALLED = 1
    FAILED = 2
    DRAINING = 3
    INVALID = 4
    HINDERED = 5
    RUNNING = 6
    DRIFTED = 7
    WARNED = 8
    ENDED = 9
    VALID = 10


@dataclass(frozen=True, slots=True)
class Fact:
    rank: Rank
    tone: Tone
    text: str
    brief: str = ""
    """For a narrow screen, where `text` is long."""


STARTING = Fact(Rank.RUNNING, "muted", "◌ starting")
DRIFTED = Fact(Rank.DRIFTED, "warn", "≠ config")
RESTARTING = Fact(Rank.DRAINING, "muted", "↻ then restarts")


def facts(
    loaded: Loaded | None, unreadable: bool, runs: Iterable[RunSnapshot], now: float, failed_checks: int = 0
) -> list[Fact]:
    found = run_facts(runs, now)
    if failed_checks:
        found.append(Fact(Rank.INVALID, "bad", f"✗ {counted(failed_checks, 'check')} failed"))
    found += (
        [Fact(Rank.INVALID, "bad", "✗ cannot read the file", "✗ unreadable")]
        if unreadable
        else config_facts(loaded)
    )
    worst, *others = sorted(found, key=lambda fact: fact.rank) or [Fact(Rank.VALID, "muted", "")]
    return [worst, *(fact for fact in others if fact.rank != Rank.VALID)]


def run_facts(runs: Iterable[RunSnapshot], now: float) -> list[Fact]:
    return [_live(run) if run.progress.live else _ended(run, now) for run in runs]


def config_facts(loaded: Loaded | None) -> Iterator[Fact]:
    if loaded is None:
        return
    if loaded.errors:
        yield Fact(Rank.INVALID, "bad", f"✗ {counted(len(loaded.errors), 'error')}")
    if loaded.warnings:
        yield Fact(Rank.WARNED, "warn", f"! {counted(len(loaded.warnings), 'warning')}")
    if loaded.valid:
        yield Fact(Rank.VALID, "good", "✓ valid")


def live_partitions(run: RunSnapshot) -> list[PartitionSnapshot]:
    """Those of a row that has ended only show how it ended."""
    ended = {row.id for row in run.progress.rows if not row.live} if run.kind == "run" else set()
    return [each for each in run.progress.partitions if each.row not in ended]


def _live(run: RunSnapshot) -> Fact:
    progress = run.progress
    if not run.responding:
        return Fact(Rank.SILENT, "bad", f"? {run.kind} not responding", "? not responding")
    if progress.state == "draining":
        left = "" if progress.drain_left_s is None else f" · {format_timer(progress.drain_left_s)} left"
        return Fact(Rank.DRAINING, "warn", f"◐ draining{left}", "◐ draining")
    if trouble := _trouble(run):
        return trouble
    if progress.state == "starting":
        return STARTING
    if backfill := progress.backfill:
        done = f"{backfill.counts['done']:,}/{len(backfill.states):,}"
        if backfill.paused:
            return Fact(Rank.HINDERED, "warn", f"‖ backfill paused {done}", "‖ paused")
        return Fact(Rank.RUNNING, "good", f"● backfill {done}", f"● {done}")
    rate = f" · {compact(progress.write_rate)} rows/s" if progress.write_rate else ""
    return Fact(Rank.RUNNING, "good", f"● running{rate}", "● running")


def _trouble(run: RunSnapshot) -> Fact | None:
    progress, partitions = run.progress, live_partitions(run)
    if stalled := [each for each in partitions if each.state == "stalled"]:
        text = f"✗ {len(stalled):,} stalled"
        if timers := [each.fails_in_s for each in stalled if each.fails_in_s is not None]:
            timer = format_timer(min(timers))
            victim = "window" if run.kind == "backfill" else "row" if len(progress.rows) > 1 else "run"
            return Fact(Rank.STALLED, "bad", f"{text} · {victim} fails in {timer}", f"{text} {timer}")
        return Fact(Rank.STALLED, "bad", text)
    if run.kind == "run" and (failed := sum(row.state == "failed" for row in progress.rows)):
        text = f"✗ {failed:,} of {counted(len(progress.rows), 'row')} failed"
        return Fact(Rank.FAILED, "bad", text, f"✗ {counted(failed, 'row')} failed")
    if progress.backfill and (failed := progress.backfill.counts["failed"]):
        state = "halted" if progress.backfill.halted else "paused" if progress.backfill.paused else "running"
        brief = f"✗ {failed:,} failed" if state == "running" else f"✗ {state}"
        return Fact(Rank.FAILED, "bad", f"✗ backfill {state} · {failed:,} failed", brief)
    if retrying := sum(each.state == "retrying" for each in partitions):
        return Fact(Rank.HINDERED, "warn", f"↻ {retrying:,} retrying")
    if progress.error:
        return Fact(Rank.HINDERED, "warn", f"! {run.kind} held up", "! held up")
    if full := sum(each.state == "at_limit" for each in partitions):
        return Fact(Rank.HINDERED, "warn", f"● running · {full:,} at limit", f"● {full:,} at limit")
    return None


def _ended(run: RunSnapshot, now: float) -> Fact:
    progress = run.progress
    minutes = int(now - run.taken_at) // 60
    ago = f" {format_duration(minutes * 60)} ago" if minutes > 0 else ""
    if progress.remedies:
        return Fact(Rank.HINDERED, "warn", f"! {run.kind} refused{ago}", "! refused")
    if progress.backfill and progress.backfill.halted and progress.state == "failed":
        return Fact(Rank.FAILED, "bad", f"✗ backfill halted{ago}", "✗ halted")
    if progress.state in ("failed", "crashed"):
        return Fact(Rank.FAILED, "bad", f"✗ {run.kind} {progress.state}{ago}", f"✗ {progress.state}")
    if progress.backfill and (failed := progress.backfill.counts["failed"]):
        return Fact(Rank.FAILED, "bad", f"✗ backfill stopped · {failed:,} failed", f"✗ {failed:,} failed")
    if progress.abandoned_batches:
        abandoned = counted(progress.abandoned_batches, "batch")
        return Fact(Rank.FAILED, "bad", f"✗ stopped · {abandoned} abandoned", "✗ stopped")
    if progress.state == "completed":
        return Fact(Rank.ENDED, "good", f"✓ {run.kind} completed{ago}", "✓ completed")
    return Fact(Rank.ENDED, "muted", f"■ {run.kind} stopped{ago}", "■ stopped")

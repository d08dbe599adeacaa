"""Draws the header and the footer: one line each, dropping the least useful parts as the screen narrows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from rich.style import Style
from rich.text import Text
from textual.binding import Binding
from textual.events import Click
from textual.widget import Widget

from faucet_tui.config.loader import LoadResult
from faucet_tui.console.actions import TABS, Action
from faucet_tui.console.escaping import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide
from faucet_tui.control.messages import PartitionSnapshot, RunSnapshot
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.text import compact, counted

Tone = Literal["bad", "warn", "good", "muted"]

_BOLD = Style(bold=True)
_SHORTEST_NAME = 14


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
    loaded: LoadResult | None,
    unreadable: bool,
    runs: Iterable[RunSnapshot],
    now: float,
    failed_checks: int = 0,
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


def config_facts(loaded: LoadResult | None) -> Iterator[Fact]:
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


@dataclass(frozen=True, slots=True)
class Piece:
    text: Text
    key: str | None = None
    """What a click on it presses."""


Sides = tuple[list[Piece], list[Piece]]


class Bar(Widget):
    DEFAULT_CSS = "Bar { height: 1; background: $surface; text-wrap: nowrap; text-overflow: clip; }"
    ALLOW_SELECT = False

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        """What to put left and right, from the fullest to the barest. The first that fits is drawn."""
        yield [], []

    def render(self) -> Text:
        return Text(end="").join(piece.text for piece in self._pieces())

    def on_click(self, event: Click) -> None:
        edge = 0
        for piece in self._pieces():
            edge += piece.text.cell_len
            if event.x < edge:
                if piece.key:
                    self.app.simulate_key(piece.key)
                return

    def _pieces(self) -> list[Piece]:
        for left, right in self.layouts(Palette.of(self.app)):
            spare = self.size.width - _width([*left, *right])
            if spare >= 0:
                break
        return [*left, Piece(Text(" " * spare)), *right]


class Header(Bar):
    def __init__(self, file_name: str) -> None:
        super().__init__()
        self._file_name = literal(file_name)
        self._shown: tuple[str, bool, Sequence[Fact]] = (TABS[0], False, ())

    def show(self, tab: str, unsaved: bool, facts: Sequence[Fact]) -> None:
        if self._shown != (tab, unsaved, facts):
            self._shown = (tab, unsaved, facts)
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        current, unsaved, facts = self._shown
        width = self.size.width
        # The left side depends on the width alone, so that the tabs stay put as facts come and go.
        product = [Piece(Text(" faucet-tui ", palette.accent + _BOLD))] if width >= 76 else []
        tabs = [
            _tab(name, name == current, width >= 110, palette)
            for name in TABS
            if width >= 60 or name == current
        ]
        room = max(_SHORTEST_NAME if width >= 60 else 8, width - _width([*product, *tabs]) - 38)
        name = Text.assemble(" ", elide(self._file_name, room), (" * " if unsaved else "   ", palette.warn))
        left = [*product, Piece(name), *tabs]

        def said(fact: Fact, text: str) -> Piece:
            return Piece(Text(f" {text} ", getattr(palette, fact.tone) + Style(bold=fact.tone == "bad")))

        for count in range(len(facts), 0, -1):
            yield left, [said(fact, fact.text) for fact in facts[:count]]
        # The product's name is the first thing to go for a worst fact in full.
        yield left[len(product) :], [said(fact, fact.text) for fact in facts[:1]]
        worst = [said(fact, fact.brief or fact.text) for fact in facts[:1]]
        yield left[len(product) :], worst
        yield [Piece(name)], worst
        yield [], worst


class Footer(Bar):
    def __init__(self) -> None:
        super().__init__()
        self._actions: Sequence[Action] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def show(self, actions: Sequence[Action]) -> None:
        if self._actions != actions:
            self._actions = actions
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        def hint(binding: Binding) -> Piece:
            key, word = self.app.get_key_display(binding), binding.description.lower()
            return Piece(
                Text.assemble((f" {key}", palette.accent), (f" {word} ", palette.muted)), binding.key
            )

        focused: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show and active.node is not self.app:
                focused.setdefault(active.binding.action, active.binding)
        actions = [palette.keys.applied(each) for each in self._actions]
        left = [hint(Binding(each.key, each.call, each.footer)) for each in actions if not each.general]
        left += map(hint, focused.values())
        right = [hint(Binding(each.key, each.call, each.footer)) for each in actions if each.general]
        for dropped in range(len(right)):
            yield left, right[dropped:]
        for count in range(len(left), -1, -1):
            yield left[:count], right[-1:]


def _tab(name: str, current: bool, with_key: bool, palette: Palette) -> Piece:
    key = palette.keys.hint(f"app.{name.lower()}")
    text = Text(" ", palette.text + palette.selected + _BOLD if current else palette.muted)
    if with_key:
        text.append(f"{key} ", palette.accent if current else palette.faint)
    return Piece(text.append(f"{name} "), key)


def _width(pieces: Sequence[Piece]) -> int:
    return sum(piece.text.cell_len for piece in pieces)

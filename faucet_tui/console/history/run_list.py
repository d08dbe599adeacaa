"""Lists a config's runs, and says above the Monitor which of them it shows."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import ClassVar, NamedTuple

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.console.status_bars import Bar, BarItem, BarLayout
from faucet_tui.console.widgets.drawing import stack
from faucet_tui.console.widgets.status_marks import MARKS, Mark
from faucet_tui.control.messages import RunSnapshot, failed_to_start
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted, shorten

HEADING = f"  {'OUTCOME':<16}{'KIND':<10}{'STARTED':<17}{'TOOK':>7}{'ROWS':>7}"


def group_runs(runs: Sequence[RunSnapshot]) -> list[list[RunSnapshot]]:
    """Groups consecutive runs that failed to start for the same reason."""
    grouped = groupby(runs, lambda run: (run.kind, run.progress.error) if failed_to_start(run) else run.id)
    return [list(group) for _, group in grouped]


def started(run: RunSnapshot) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(run.started_at))


def draw_entry(group: Sequence[RunSnapshot], palette: Palette, *, shown: bool) -> Text:
    run = group[0]
    progress, mark = run.progress, _mark(run)
    took = format_duration(max(0, run.taken_at - run.started_at))
    figures = Text.assemble(
        ("▸ " if shown else "  ", palette.accent),
        (f"{mark!s:<16}", mark.style(palette) + Style(bold=True)),
        (f"{run.kind:<10}{started(run):<17}{took:>7}{compact(progress.rows_written):>7}", palette.text),
        (f"  {' · '.join(_remarks(group))}", palette.muted),
    )
    notes = [_cause(run), run.repairs and f"last repair: {run.repairs[-1].message}"]
    lines = [sanitize(" ".join(shorten(note, 400).split())) for note in notes if note]
    return stack([figures, *(Text(f"    {line}", palette.muted) for line in lines)])


def _mark(run: RunSnapshot) -> Mark:
    if failed_to_start(run):
        return Mark("!", "did not start", "warn")
    if not run.responding:
        return MARKS["unresponsive"]._replace(word="unresponsive")
    if run.progress.live and any(each.fails_in_s is not None for each in run.progress.partitions):
        return MARKS["stalled"]
    return MARKS[run.progress.state]


def _remarks(group: Sequence[RunSnapshot]) -> list[str]:
    run = group[0]
    progress = run.progress
    remarks = [
        len(group) > 1 and f"{len(group)} times",
        progress.live and f"pid {run.pid}",
        run.repairs and counted(len(run.repairs), "repair"),
        progress.dead_letters and counted(progress.dead_letters, "dead letter"),
        progress.trial,
    ]
    return [remark for remark in remarks if isinstance(remark, str)]


def _cause(run: RunSnapshot) -> str | None:
    progress = run.progress
    if progress.abandoned_batches and not progress.error:
        return f"{counted(progress.abandoned_batches, 'batch')} abandoned"
    return progress.error or next((each.error for each in progress.partitions if each.error), None)


class RunHistory(ModalScreen[str | None]):
    """Lists the runs, and returns the id of the chosen one, or None on escape."""

    DEFAULT_CSS = """
    RunHistory {
        align: center middle; background: $background 55%;
        Dialog { width: 110; padding: 0 1; }
        Static { margin-top: 1; height: 1; text-wrap: nowrap; }
        OptionList, OptionList:focus {
            height: auto; max-height: 72vh; margin-bottom: 1; padding: 0; border: none;
            background: transparent; background-tint: transparent;
            text-wrap: nowrap; text-overflow: ellipsis;
        }
    }
    """
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Close")]

    def __init__(self, runs: Sequence[RunSnapshot], shown: str | None) -> None:
        super().__init__()
        self._groups = group_runs(runs)
        self._shown = next(
            (at for at, group in enumerate(self._groups) if any(run.id == shown for run in group)), None
        )

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        with Dialog("History", "enter show in the Monitor · esc close"):
            yield Static(Text(HEADING, palette.heading))
            yield OptionList(
                *(draw_entry(each, palette, shown=at == self._shown) for at, each in enumerate(self._groups))
            )

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = self._shown or 0

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(self._groups[event.option_index][0].id)


class BannerText(NamedTuple):
    label: str
    detail: str
    not_current: bool
    """Whether the run shown is not the current one."""


def banner_text(
    shown: RunSnapshot | None, default_run: RunSnapshot | None, runs: Sequence[RunSnapshot]
) -> BannerText | None:
    """Says which run the Monitor shows, or returns None if that is obvious."""
    if shown is None or default_run is None:
        return None
    not_current, live = shown.id != default_run.id, [run.id for run in runs if run.progress.live]
    if shown.id in live:
        label = f"LIVE {live.index(shown.id) + 1} OF {len(live)}"
        return BannerText(label, f"{shown.kind}, pid {shown.pid}", not_current) if len(live) > 1 else None
    if not_current:
        return BannerText(f"PAST {shown.kind.upper()}", f"started {started(shown)}", not_current)
    if any(failed_to_start(run) and run.kind == shown.kind and run.taken_at > shown.taken_at for run in runs):
        return BannerText(f"LAST {shown.kind.upper()}", "launches since then did not start", not_current)
    return None


class Banner(Bar):
    DEFAULT_CSS = "Banner { display: none; background: $warning 15%; }"

    _text: BannerText | None = None

    def show(self, text: BannerText | None) -> None:
        if text != self._text:
            self._text, self.display = text, text is not None
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[BarLayout]:
        def hint(id: str, detail: str) -> BarItem:
            key = palette.keys.hint(id)
            return BarItem(Text.assemble((f" {key}", palette.accent), (f" {detail} ", palette.text)), key)

        if text := self._text:
            label = BarItem(Text(f" {text.label} ", palette.warn + Style(bold=True, reverse=True)))
            detail = BarItem(Text(f" {text.detail} ", palette.text))
            hints = [
                *([hint("app.monitor", "current run")] * text.not_current),
                hint("app.history", "history"),
            ]
            yield [label, detail], hints
            yield [label], hints
            yield [label], hints[:1]
        else:
            yield [], []

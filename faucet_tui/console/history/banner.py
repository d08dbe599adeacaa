"""Says above the Monitor which of a config's runs it shows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.style import Style
from rich.text import Text

from faucet_tui.console.palette import Palette
from faucet_tui.console.status_bars import Bar, BarItem, BarLayout
from faucet_tui.control.messages import RunSnapshot, failed_to_start
from faucet_tui.core.times import format_time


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
        return BannerText(
            f"PAST {shown.kind.upper()}", f"started {format_time(shown.started_at)}", not_current
        )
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

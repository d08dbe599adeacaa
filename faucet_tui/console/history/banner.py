"""The line above the Monitor that says which run it shows, where that is not obvious."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.style import Style
from rich.text import Text

from faucet_tui.console.bars import Bar, Piece, Sides
from faucet_tui.console.history.entries import started
from faucet_tui.console.palette import Palette
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.outcomes import false_start


class Whereabouts(NamedTuple):
    label: str
    words: str
    away: bool
    """Another run is the current one."""


def whereabouts(
    shown: RunSnapshot | None, usual: RunSnapshot | None, runs: Sequence[RunSnapshot]
) -> Whereabouts | None:
    if shown is None or usual is None:
        return None
    away, live = shown.id != usual.id, [run.id for run in runs if run.progress.live]
    if shown.id in live:
        label = f"LIVE {live.index(shown.id) + 1} OF {len(live)}"
        return Whereabouts(label, f"{shown.kind}, pid {shown.pid}", away) if len(live) > 1 else None
    if away:
        return Whereabouts(f"PAST {shown.kind.upper()}", f"started {started(shown)}", away)
    if any(false_start(run) and run.kind == shown.kind and run.taken_at > shown.taken_at for run in runs):
        return Whereabouts(f"LAST {shown.kind.upper()}", "launches since then did not start", away)
    return None


class Banner(Bar):
    DEFAULT_CSS = "Banner { display: none; background: $warning 15%; }"

    _place: Whereabouts | None = None

    def show(self, place: Whereabouts | None) -> None:
        if place != self._place:
            self._place, self.display = place, place is not None
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        def hint(id: str, words: str) -> Piece:
            key = palette.keys.hint(id)
            return Piece(Text.assemble((f" {key}", palette.accent), (f" {words} ", palette.text)), key)

        if place := self._place:
            label = Piece(Text(f" {place.label} ", palette.warn + Style(bold=True, reverse=True)))
            words = Piece(Text(f" {place.words} ", palette.text))
            hints = [*([hint("app.monitor", "current run")] * place.away), hint("app.history", "history")]
            yield [label, words], hints
            yield [label], hints
            yield [label], hints[:1]
        else:
            yield [], []

"""What is drawn around the Monitor: the header, and what only a process elsewhere needs said."""

from collections.abc import Iterator

from rich.style import Style
from rich.text import Text

from faucet_tui.console.bars import Bar, Piece, Sides
from faucet_tui.console.facts import Fact, Rank, run_facts
from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide, fact, flow, quoted, stack
from faucet_tui.control.remote.following import Follower
from faucet_tui.control.remote.translating import Reading
from faucet_tui.core.durations import format_duration, format_timer

_BOLD = Style(bold=True)
_EXPORTS = {
    "faucet-tui": "errors, positions and the log are not exported",
    "spate": "of a partition, only its lag is exported",
    "faucet": "partitions, lag and errors' causes are not exported",
}


def worst_fact(follower: Follower, now: float) -> Fact:
    reading = follower.reading
    if reading is None:
        if follower.cause:
            return Fact(Rank.SILENT, "bad", "? no metrics")
        return Fact(Rank.RUNNING, "muted", "◌ connecting")
    if follower.cause:
        age = format_duration(int(max(0, now - reading.run.taken_at)))
        return Fact(Rank.SILENT, "bad", f"? stale for {age} · retrying", f"? stale {age}")
    if reading.stalled_s:
        return Fact(Rank.STALLED, "bad", f"✗ stalled {format_timer(reading.stalled_s)}")
    facts, rows = run_facts([reading.run], now), reading.run.progress.rows
    if len(rows) > 1 and (failed := sum(row.state == "failed" for row in rows)):
        words = f"✗ {failed:,} of {len(rows):,} rows failed"
        facts.append(Fact(Rank.FAILED, "bad", words, f"✗ {failed:,} failed"))
    return min(facts, key=lambda each: each.rank)


class AttachedHeader(Bar):
    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = literal(address)
        self._pipeline = ""
        self._worst = Fact(Rank.VALID, "muted", "")

    def show(self, pipeline: str, worst: Fact) -> None:
        if (self._pipeline, self._worst) != (pipeline, worst):
            self._pipeline, self._worst = pipeline, worst
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        worst, room = self._worst, max(14, self.size.width // 4)
        style = getattr(palette, worst.tone) + Style(bold=worst.tone == "bad")
        product = Piece(Text(" faucet-tui ", palette.accent + _BOLD))
        name = [Piece(Text(f" {elide(literal(self._pipeline), room)}"))] if self._pipeline else []
        address = Piece(Text(f" at {elide(self._address, room + 8)} ", palette.muted))
        mode = Piece(Text(" read-only ", palette.faint))
        full, brief = ([Piece(Text(f" {text} ", style))] for text in (worst.text, worst.brief or worst.text))
        yield [product, *name, address, mode], full
        yield [product, *name, address], full
        yield [*name, address], full
        yield [*name, address], brief
        yield name or [address], brief
        yield [], brief


def draw_waiting(address: str, cause: str | None, palette: Palette, width: int) -> Text:
    if cause is None:
        return quoted(f"Connecting to {address}…", palette.muted)
    return stack(
        [
            quoted(f"No metrics from {address}", palette.text + _BOLD),
            quoted(cause, palette.bad),
            Text(),
            Text("It is tried again until you quit.", palette.muted),
            Text("A pipeline serves metrics only while it runs, and only if its config asks.", palette.muted),
        ]
    )


def draw_figures(reading: Reading, palette: Palette, width: int) -> Text:
    figures = [fact(label, value, palette) for label, value in reading.figures.items()]
    program = Text.assemble(
        (reading.program, palette.info), (f": {_EXPORTS[reading.program]}", palette.muted)
    )
    return flow([*figures, program], width)

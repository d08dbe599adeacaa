"""Bars, sparklines and text that fits. Pure functions to rich Text."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.style import Style
from rich.text import Text

from faucet_tui.console.escaping import literal
from faucet_tui.console.palette import Palette
from faucet_tui.core.text import printable

_LEVELS = "▁▂▃▄▅▆▇"


def quoted(words: str, style: Style) -> Text:
    """Words that came from data. They keep their lines, and a terminal cannot act on them."""
    return Text(literal(words.expandtabs(4), keep="\n"), style)


def labelled_data(label: str, data: str, palette: Palette, width: int) -> Text:
    """Data that is one long word starts beside its label, where wrapping would move it below."""
    words = quoted(data, palette.info).plain
    first, room = words.split(" ", 1)[0].split("\n", 1)[0], width - len(label) - 1
    if 0 < room < cell_len(first):
        cut = len(chop_cells(first, room)[0])
        words = f"{words[:cut]}\n{words[cut:]}"
    return Text.assemble((f"{label} ", palette.muted), (words, palette.info))


def elide(words: str, width: int) -> str:
    """One line of at most `width` cells. The middle goes, because names mostly differ at their ends."""
    words = printable(words)
    if cell_len(words) <= width:
        return words
    head = max(0, width - 1) // 3
    tail = set_cell_size(words[::-1], max(0, width - 1 - head))[::-1]
    return f"{set_cell_size(words, head)}…{tail}"


def filled_cells(fraction: float, width: int) -> int:
    """Of a bar that is empty only at nothing, and full only at everything."""
    if fraction <= 0 or fraction >= 1:
        return width if fraction >= 1 else 0
    return max(0, min(width - 1, max(1, round(fraction * width))))


def sparkline(values: Sequence[float], width: int) -> str:
    """The latest `width` values, from zero to their largest."""
    latest = values[max(0, len(values) - width) :]
    top = max(latest, default=0) or 1
    return "".join(_LEVELS[round(value / top * (len(_LEVELS) - 1))] for value in latest)


def flow(items: Iterable[Text], width: int, gap: str = "   ") -> Text:
    """Items side by side, on as many lines as they need: a line never breaks inside one that would fit."""
    lines: list[Text] = []
    for item in items:
        if lines and lines[-1].cell_len + len(gap) + item.cell_len <= width:
            lines[-1].append(gap).append_text(item)
        else:
            lines.append(Text.assemble(item))
    return stack(lines)


def stack(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def fact(label: str, value: str, palette: Palette) -> Text:
    return Text.assemble((f"{label} ", palette.muted), (printable(value), palette.text))


def press(key: str, outcome: str, palette: Palette) -> Text:
    return Text.assemble((key, palette.accent + Style(bold=True)), (f" {outcome}", palette.muted))

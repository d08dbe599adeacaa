"""Draws bars and text that fits a width, as pure functions that return Rich text."""

from collections.abc import Iterable

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.style import Style
from rich.text import Text

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.core.text import printable


def data_text(text: str, style: Style) -> Text:
    """Styles text that came from data, with its line breaks kept, secrets masked and controls escaped."""
    return Text(sanitize(text.expandtabs(4), keep="\n"), style)


def labelled_data(label: str, data: str, palette: Palette, width: int) -> Text:
    """Draws a label and data. One long word is split, so that it starts beside the label."""
    text = data_text(data, palette.info).plain
    first, room = text.split(" ", 1)[0].split("\n", 1)[0], width - len(label) - 1
    if 0 < room < cell_len(first):
        cut = len(chop_cells(first, room)[0])
        text = f"{text[:cut]}\n{text[cut:]}"
    return Text.assemble((f"{label} ", palette.muted), (text, palette.info))


def elide(text: str, width: int) -> str:
    """Shortens text to `width` cells by cutting the middle, because names mostly differ at their ends."""
    text = printable(text)
    if cell_len(text) <= width:
        return text
    head = max(0, width - 1) // 3
    tail = set_cell_size(text[::-1], max(0, width - 1 - head))[::-1]
    return f"{set_cell_size(text, head)}…{tail}"


def filled_cells(fraction: float, width: int) -> int:
    """Returns how many cells of a bar to fill. It is empty only at 0, and full only at 1."""
    if fraction <= 0 or fraction >= 1:
        return width if fraction >= 1 else 0
    return max(0, min(width - 1, max(1, round(fraction * width))))


def flow(items: Iterable[Text], width: int, gap: str = "   ") -> Text:
    """Joins items side by side, on as many lines as they need, and never breaks inside one that fits."""
    lines: list[Text] = []
    for item in items:
        if lines and lines[-1].cell_len + len(gap) + item.cell_len <= width:
            lines[-1].append(gap).append_text(item)
        else:
            lines.append(Text.assemble(item))
    return stack(lines)


def stack(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def labelled_value(label: str, value: str, palette: Palette) -> Text:
    return Text.assemble((f"{label} ", palette.muted), (printable(value), palette.text))


def key_hint(key: str, label: str, palette: Palette) -> Text:
    return Text.assemble((key, palette.accent + Style(bold=True)), (f" {label}", palette.muted))

"""YAML to read rather than edit, in the editor's colours."""

import re
from collections.abc import Callable, Iterator

from rich.style import Style
from rich.text import Text

from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import Lines

_LINE = re.compile(
    r"""(?P<lead>\ *(?:-\ )*)
    (?:(?P<key>[^\s#'"\[{][^:#]*|"[^"]*"|'[^']*'):(?=\ |$))?
    (?P<value>\ *(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')?.*?)
    (?P<comment>(?<!\S)\#.*)?""",
    re.VERBOSE,
)
_CONSTANT = re.compile(r"true|false|null|-?[0-9.]+")
_BLOCK = re.compile(r"[|>][-+0-9]*")
_TOKEN = re.compile(r"\$\{[^${}]*\}")


def highlighted(yaml: str, palette: Palette, *, dimmed: str | None = None) -> Iterator[Text]:
    """Each line. One whose comment is `dimmed` is faint as a whole."""
    block_under: int | None = None
    for line in literal(yaml.expandtabs(4), keep="\n").rstrip("\n").split("\n"):
        text = Text(line, palette.text)
        if block_under is None or (line.strip() and len(line) - len(line.lstrip(" ")) <= block_under):
            parts = _LINE.fullmatch(line)
            assert parts
            value = parts["value"].strip()
            block_under = parts.end("lead") if _BLOCK.fullmatch(value) else None
            if dimmed and parts["comment"] == dimmed:
                text = Text(line[: parts.start("comment")], palette.muted).append(dimmed, palette.faint)
            else:
                _colour(text, parts, palette)
        text.highlight_regex(_TOKEN, palette.good)
        yield text


def _colour(text: Text, parts: re.Match[str], palette: Palette) -> None:
    styles = {
        "lead": palette.muted,
        "key": palette.accent,
        "value": palette.info if _CONSTANT.fullmatch(parts["value"].strip()) else palette.text,
        "comment": palette.muted + Style(italic=True),
    }
    for name, style in styles.items():
        if parts[name]:
            text.stylize(style, *parts.span(name))


class Page(Lines):
    """Lines that wrap under their own indentation, drawn anew for each width and theme."""

    def __init__(self) -> None:
        super().__init__()
        self._drawing: Callable[[Palette], Iterator[Text]] = lambda _: iter(())
        self._rows: list[Text] = []

    def draw(self, drawing: Callable[[Palette], Iterator[Text]]) -> None:
        self._drawing = drawing
        self._wrap()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._wrap())

    def on_resize(self) -> None:
        self._wrap()

    def draw_row(self, row: int, palette: Palette) -> Text:
        return self._rows[row] if row < len(self._rows) else Text()

    def _wrap(self) -> None:
        if (width := self.row_width) > 0:
            lines = self._drawing(Palette.of(self.app))
            self._rows = [row for line in lines for row in self._wrapped(line, width)]
            self.set_row_count(len(self._rows))

    def _wrapped(self, line: Text, width: int) -> Iterator[Text]:
        if line.cell_len <= width:
            yield line
            return
        indent = len(line) - len(line.plain.lstrip(" "))
        margin = min(indent, width // 3)
        for number, row in enumerate(line[indent:].wrap(self.app.console, max(1, width - margin - 2))):
            yield Text.assemble(" " * (margin + 2 * bool(number)), row)

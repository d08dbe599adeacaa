"""YAML to read rather than edit, in the editor's colours."""

from collections.abc import Callable, Iterator

from rich.text import Text

from faucet_tui.console.config.colouring import colour, text_rows
from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import Lines


def highlighted(yaml: str, palette: Palette, *, dimmed: str | None = None) -> Iterator[Text]:
    """Each line. One whose comment is `dimmed` is faint as a whole."""
    lines = literal(yaml.expandtabs(4), keep="\n").rstrip("\n").split("\n")
    plain = text_rows(lines)
    for row, line in enumerate(lines):
        if dimmed and row not in plain and line.endswith(f" {dimmed}"):
            yield Text(line.removesuffix(dimmed), palette.muted).append(dimmed, palette.faint)
        else:
            text = Text(line, palette.text)
            colour(text, palette, plain=row in plain)
            yield text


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

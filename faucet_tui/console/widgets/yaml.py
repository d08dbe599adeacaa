"""Highlights YAML, for the editor and for read-only views."""

import re
from collections.abc import Callable, Iterator, Sequence

from rich.style import Style
from rich.text import Text

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.line_view import LineView

_QUOTED = r"""(?:"(?>(?:[^"\\]|\\.)*)"?|'[^']*+'?)"""
_PLAIN = r"(?=\S)(?>(?:\$\{{[^{{}}]*+\}}|[^\s:{stop}]|:(?=[^\s{stop}])|[ \t]++(?=[^\s#:{stop}]))+)"
_PART = (
    r"(?P<comment>(?<!\S)#.*)|(?P<anchor>[&*!][^\s,\]}}]+)"
    r"|(?P<punctuation>---|[-:?](?!\S)|[|>][-+\d]*(?!\S)|[\[\]{{}},:])"
    r"|(?P<scalar>{quoted}|{plain})(?P<colon>(?=[ \t]*:))?"
)
_IN_BLOCK = re.compile(_PART.format(quoted=_QUOTED, plain=_PLAIN.format(stop="")))
_IN_BRACKETS = re.compile(_PART.format(quoted=_QUOTED, plain=_PLAIN.format(stop=r",\[\]{}")))
_CONSTANT = re.compile(r"(?i)true|false|null|~|[-+]?\d[\d_]*(?:\.\d*)?(?:e[-+]?\d+)?")
_OPENS_BLOCK_SCALAR = re.compile(r"[:-] +[|>][-+\d]* *(?:#.*)?$")
_TOKEN = re.compile(r"\$\{[^${}]*\}")
_MAX_HIGHLIGHTED_CHARS = 2_000


def highlight_line(line: Text, palette: Palette, *, in_block_scalar: bool) -> None:
    """Colours one line of YAML in place. Strings keep the text colour, so that their tokens stand out.

    Each line is scanned alone, so that a keystroke costs the same in a file of any length, and a half-typed
    line does not change the colours of those after it.
    """
    styles = {
        "key": palette.accent,
        "constant": palette.info,
        "punctuation": palette.muted,
        "comment": palette.muted + Style(italic=True),
    }
    for kind, start, end in () if in_block_scalar else parts(line.plain):
        line.stylize(styles[kind], start, end)
    line.highlight_regex(_TOKEN, palette.good)


def parts(line: str) -> Iterator[tuple[str, int, int]]:
    """Yields the kind, start and end of each key, constant, punctuation mark and comment."""
    at = depth = 0
    while found := (_IN_BRACKETS if depth > 0 else _IN_BLOCK).search(line, at, _MAX_HIGHLIGHTED_CHARS):
        at = found.end()
        if found["punctuation"]:
            depth += (found[0] in "[{") - (found[0] in "]}")
            yield "punctuation", *found.span()
        elif found["comment"]:
            yield "comment", found.start(), len(line)
        elif found["colon"] is not None:
            yield "key", *found.span()
        elif found["anchor"] or _CONSTANT.fullmatch(found[0]):
            yield "constant", *found.span()


def opens_block_scalar(line: str) -> bool:
    """Tells whether the line ends in `|` or `>`, which starts a block scalar."""
    return ("|" in line or ">" in line) and bool(_OPENS_BLOCK_SCALAR.search(line[:_MAX_HIGHLIGHTED_CHARS]))


def block_scalar_rows(lines: Sequence[str]) -> set[int]:
    """Returns the rows inside block scalars, such as a query's."""
    rows: set[int] = set()
    for row, line in enumerate(lines):
        if ("|" in line or ">" in line) and row not in rows and opens_block_scalar(line):
            inside = " " * (len(line) - len(line.lstrip(" -")) + 1)
            for below in range(row + 1, len(lines)):
                if lines[below].strip() and not lines[below].startswith(inside):
                    break
                rows.add(below)
    return rows


def highlighted(yaml: str, palette: Palette, *, dimmed: str | None = None) -> Iterator[Text]:
    """Yields each line with its colours. One whose comment is `dimmed` is faint as a whole."""
    lines = sanitize(yaml.expandtabs(4), keep="\n").rstrip("\n").split("\n")
    plain = block_scalar_rows(lines)
    for row, line in enumerate(lines):
        if dimmed and row not in plain and line.endswith(f" {dimmed}"):
            yield Text(line.removesuffix(dimmed), palette.muted).append(dimmed, palette.faint)
        else:
            text = Text(line, palette.text)
            highlight_line(text, palette, in_block_scalar=row in plain)
            yield text


class WrappedLineView(LineView):
    """Wraps lines under their own indentation, and redraws them for each width and theme."""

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

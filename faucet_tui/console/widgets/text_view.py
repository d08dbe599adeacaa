"""Shows text that is redrawn for each width and theme, alone or in a scrolling pane."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from faucet_tui.console.palette import Palette

Drawing = Callable[[Palette, int], Text]


class TextView(Static):
    """Shows what a function draws, and calls it again when the width or the theme changes."""

    class Reflowed(Message):
        """The text's number of lines changed."""

    _drawing: Drawing | None = None
    _drawn = Text()
    _width = _height = 0

    def draw(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._redraw()

    @property
    def line_count(self) -> int:
        return self._height

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())

    def on_resize(self) -> None:
        self._redraw()

    def _redraw(self) -> None:
        if self._drawing is None:
            return
        width = self.size.width or self.app.size.width
        before, self._drawn = self._drawn, self._drawing(Palette.of(self.app), width)
        if before != self._drawn or before.style != self._drawn.style or width != self._width:
            # Laying the screen out costs far more than painting, and figures change four times a second.
            height = Content(self._drawn.plain).get_height(self.styles.get_rules(), width)
            # At a new width the layout has measured the text that was drawn for the old one.
            self.update(self._drawn, layout=(width, height) != (self._width, self._height))
            if height != self._height:
                self.post_message(self.Reflowed())
            self._width, self._height = width, height


class Pane(VerticalScroll):
    """Frames a TextView, and scrolls what does not fit."""

    DEFAULT_CSS = """
    Pane {
        height: auto;
        padding: 0 1;
        border: round $border-blurred;
        border-title-color: $text-muted;
        border-subtitle-color: $text-muted;
        scrollbar-size-vertical: 1;
        &.-warn { border: round $warning 60%; border-title-color: $text-warning; }
        &.-bad { border: round $error 60%; border-title-color: $text-error; }
        &:focus { border: round $primary; border-title-style: bold; }
    }
    """

    _title = ""
    _keys = Text()

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._text_view = TextView()

    def compose(self) -> ComposeResult:
        yield self._text_view

    @property
    def wanted_height(self) -> int:
        return self._text_view.line_count + 2

    def show_hints(self, keys: Text) -> None:
        """Shows key hints in the bottom border, where they stay visible as the text scrolls."""
        if keys != self._keys:
            self._keys = keys
            self.border_subtitle = keys or None

    def draw(self, title: str, drawing: Drawing, tone: str = "") -> None:
        """Draws the text under a one-line `title`. A `tone` of warn or bad colours the frame."""
        if title != self._title:
            self._title = title
            self.border_title = Text(title)
        self.set_class(tone == "warn", "-warn")
        self.set_class(tone == "bad", "-bad")
        self._text_view.draw(drawing)

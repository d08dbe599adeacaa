"""Provides the base of the scrolling views, which draw only the lines on screen."""

from collections.abc import Iterable
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from faucet_tui.console.palette import Palette

CURSOR_KEYS = (
    Binding("up,k", "move(-1)", "Row above", show=False),
    Binding("down,j", "move(1)", "Row below", show=False),
    Binding("pageup", "page(-1)", "Page up", show=False),
    Binding("pagedown", "page(1)", "Page down", show=False),
    Binding("home", "first", "First", show=False),
    Binding("end", "last", "Last", show=False),
)
"""The bindings of a LineView that has a cursor."""


class LineView(ScrollView, can_focus=True):
    """Scrolls rows vertically, under a fixed heading of `heading_height` lines."""

    DEFAULT_CSS = """
    LineView {
        padding: 0 0 0 1;
        border: round $border-blurred;
        border-title-color: $text-muted;
        border-subtitle-color: $text-muted;
        overflow-x: hidden;
        scrollbar-size-vertical: 1;
        scrollbar-gutter: stable;
        &:focus { border: round $primary; border-title-color: $text-primary; border-title-style: bold; }
    }
    """

    heading_height = 0
    _labels = ("", "")
    _background = Style()

    def draw_heading(self, palette: Palette) -> Text:
        return Text()

    def draw_row(self, row: int, palette: Palette) -> Text:
        """Returns one printable line. It is also called for rows past the last."""
        return Text()

    @property
    def row_width(self) -> int:
        return self.scrollable_content_region.width

    @property
    def page(self) -> int:
        """Returns how many rows are visible at once."""
        return max(1, self.size.height - self.heading_height)

    def set_row_count(self, count: int) -> None:
        self.virtual_size = Size(0, count + self.heading_height)
        self.refresh()

    def refresh_rows(self, *rows: int) -> None:
        """Repaints only these rows. Scrolling repaints them all."""
        for row in rows:
            if 0 <= row - self.scroll_offset.y < self.page:
                self.refresh_line(row + self.heading_height)

    def row_at(self, y: int) -> int | None:
        """Returns the row on line `y` of the content, or None on the heading."""
        return None if y < self.heading_height else y - self.heading_height + self.scroll_offset.y

    def reveal(self, row: int) -> None:
        top = min(max(self.scroll_offset.y, row - self.page + 1), row)
        if self.size.height and top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, force=True)

    def label(self, title: str, subtitle: str = "") -> None:
        if (title, subtitle) != self._labels:
            self._labels = title, subtitle
            self.border_title, self.border_subtitle = Text(title), Text(subtitle) if subtitle else None

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual computes this from every ancestor, which is too slow to do for each line.
        self._background = self.rich_style
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        palette, row = Palette.of(self.app), self.row_at(y)
        text = self.draw_heading(palette) if row is None else self.draw_row(row, palette)
        return self.finish(Text.assemble(text).render(self.app.console), palette)

    def finish(self, line: Iterable[Segment], palette: Palette, *, selected: bool = False) -> Strip:
        """Pads a line, and puts it on the widget's background or the cursor's."""
        background = self._background
        if selected:
            # Reversed, as it is without colour, each text colour would become a background of its own.
            over = palette.selected + palette.text if palette.selected.reverse else palette.selected
            line = Segment.apply_style(Strip(line).adjust_cell_length(self.row_width), post_style=over)
        return Strip(Segment.apply_style(line, background)).adjust_cell_length(self.size.width, background)


class CursorLineView(LineView):
    """Adds a cursor that selects one row."""

    BINDINGS: ClassVar[list[BindingType]] = [*CURSOR_KEYS]

    heading_height = 1
    _cursor = 0

    def pick(self, row: int) -> None:
        """Moves the cursor to `row`, clamped to the rows that exist."""
        before, last = self._cursor, self.virtual_size.height - self.heading_height - 1
        self._cursor = max(0, min(row, last))
        self.reveal(self._cursor)
        self.refresh_rows(before, self._cursor)

    def action_move(self, rows: int) -> None:
        self.pick(self._cursor + rows)

    def action_page(self, pages: int) -> None:
        self.pick(self._cursor + pages * self.page)

    def action_first(self) -> None:
        self.pick(0)

    def action_last(self) -> None:
        self.pick(self.virtual_size.height)

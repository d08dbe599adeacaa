"""Creates a config from the source and the sink that the user chooses."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rich.style import Style
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import Container
from textual.events import Click, Key
from textual.message import Message
from textual.screen import ModalScreen

from faucet_tui.config.assist.starter import choices, starter
from faucet_tui.config.loader import load_config
from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.escaping import literal
from faucet_tui.console.palette import Palette, key_for
from faucet_tui.console.status_bars import Bar, Piece, Sides
from faucet_tui.console.widgets.drawing import elide, quoted
from faucet_tui.console.widgets.line_view import Lines
from faucet_tui.console.widgets.text_view import Picture
from faucet_tui.console.widgets.yaml import Page, highlighted
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.data.configs import SourceConfig

EXAMPLE_ROWS = """\
id,placed_at,item,quantity,amount
1,2026-03-01T09:14:00Z,kettle,1,34.90
2,2026-03-01T11:02:00Z,"mug, blue",4,23.60
3,2026-03-02T08:47:00Z,teapot,1,27.00
4,2026-03-02T16:30:00Z,café filter,2,8.50
5,2026-03-03T13:05:00Z,tray,1,12.25
"""

_FIRST_VALUE = re.compile(r"^ +config:\n(?: *#.*\n)* +\w+: ?", re.MULTILINE)

_LONGEST_FILTER = 24
_GLANCE_S = 0.2
# Not bindings, which would run only after the letters that were typed ahead of them.
_KEYS = {
    "enter": "go_on",
    "escape": "back",
    **dict.fromkeys(("tab", "shift+tab", "left", "right"), "other_list"),
    "up": "move(-1)",
    "down": "move(1)",
    "pageup": "turn(-1)",
    "pagedown": "turn(1)",
    "ctrl+e": "toggle_example",
}


class Choices(Lines, can_focus=False):
    """Its screen hands it keys, so that those typed ahead reach the right list."""

    DEFAULT_CSS = """
    Choices.-active { border: round $primary; border-title-color: $text-primary; border-title-style: bold; }
    """

    @dataclass
    class Clicked(Message):
        choices: "Choices"

    def __init__(self, title: str, choices: Sequence[tuple[str, str]], preselected: str) -> None:
        super().__init__()
        self._title, self._choices = title, dict(choices)
        self._name_width = max(map(len, self._choices))
        self.typed = ""
        self.matches = list(self._choices)
        self.chosen = preselected

    @property
    def description(self) -> str:
        return self._choices[self.chosen]

    def on_resize(self) -> None:
        self._show()

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.matches):
            self.chosen = self.matches[row]
        self._show()
        self.post_message(self.Clicked(self))

    def move(self, by: int) -> None:
        if self.matches:
            self.chosen = self.matches[(self.matches.index(self.chosen) + by) % len(self.matches)]
            self._show()

    def narrow(self, typed: str) -> None:
        """Names that start so come first, then other names, then descriptions."""
        self.typed, word = typed, typed.casefold()
        found = [name for name, about in self._choices.items() if word in f"{name} {about}".casefold()]
        self.matches = sorted(found, key=lambda name: (not name.startswith(word), word not in name))
        if typed and self.matches:
            self.chosen = self.matches[0]
        self._show()

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self.matches):
            return Text("" if row else "Nothing matches. esc clears it.", palette.muted)
        name = self.matches[row]
        chosen = name == self.chosen
        line = Text.assemble(
            ("● " if chosen else "  ", palette.accent),
            (f"{literal(name):{self._name_width}}  ", palette.text + Style(bold=chosen)),
            (literal(self._choices[name]), palette.muted),
        )
        line.truncate(self.row_width, overflow="ellipsis", pad=True)
        if chosen and self.has_class("-active"):
            line.stylize(palette.selected)
        return line

    def _show(self) -> None:
        self.label(f"{self._title}: {literal(self.typed)}▏" if self.typed else self._title)
        self.set_row_count(len(self.matches))
        if self.matches:
            self.call_after_refresh(self.reveal, self.matches.index(self.chosen))


# The config that a source and a sink make, and example rows for it to read. Every call blocks.


@dataclass(frozen=True, slots=True)
class Proposal:
    path: Path
    text: str
    cursor: tuple[int, int]
    """The row and column, from 0, of the first thing to fill in."""
    example: Path | None
    """The CSV file that it reads, if there is none yet."""

    def write(self, *, with_example: bool) -> None:
        """Never over an existing file. Raises FaucetError."""
        try:
            with self.path.open("x", encoding="utf-8") as config:
                config.write(self.text)
        except OSError as error:
            raise FaucetError(f"cannot write {self.path}: {error.strerror}") from None
        if with_example and self.example:
            try:
                with suppress(FileExistsError), self.example.open("x", encoding="utf-8") as rows:
                    rows.write(EXAMPLE_ROWS)
            except OSError as error:
                self.path.unlink(missing_ok=True)
                raise FaucetError(f"cannot write {self.example}: {error.strerror}") from None


def propose(path: Path, source: str, sink: str) -> Proposal:
    text = starter(source, sink, path.stem, path.parent)
    loaded = load_config(path, text)
    if loaded.config is None:
        return Proposal(path, text, (loaded.errors[0].line - 1, loaded.errors[0].column - 1), None)
    found = _FIRST_VALUE.search(text)
    *above, start = text[: found.end() if found else 0].split("\n")
    return Proposal(path, text, (len(above), len(start)), _absent_csv(loaded.config.sample_pipeline().source))


def _absent_csv(source: SourceConfig) -> Path | None:
    if not isinstance(source, CsvSourceConfig):
        return None
    return None if os.path.lexists(source.path) else Path(source.path)


class StarterHeader(Bar):
    def __init__(self, file_name: str) -> None:
        super().__init__()
        self._file_name = literal(file_name)

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        product = Piece(Text(" faucet-tui ", palette.accent + Style(bold=True)))
        name = Piece(Text(f" {elide(self._file_name, 24)} "))
        purpose = Piece(Text(" a new pipeline: where from, and where to? ", palette.muted))
        yield [product, name, purpose], []
        yield [product, name], []


class StarterFooter(Bar):
    next_step = ""

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        def hint(keys: str, words: str, key: str | None = None) -> Piece:
            return Piece(Text.assemble((f" {keys}", palette.accent), (f" {words} ", palette.muted)), key)

        left = [hint("enter", self.next_step, "enter"), hint("↑↓", "choose"), hint("a-z", "filter")]
        leave = palette.keys.hint("app.quit")
        right = [hint("esc", "back", "escape"), hint(leave.replace("ctrl+", "^"), "quit", leave)]
        yield left, right
        yield left, right[:1]
        yield left[:1], right[:1]


class Starter(ModalScreen[Proposal | None]):
    """Writes the config and gives what it wrote, or None for someone who would rather type it all."""

    DEFAULT_CSS = """
    Starter {
        background: $background;
        #lists { layout: horizontal; height: 40%; max-height: 12; }
        Choices { width: 1fr; height: 1fr; }
        Page { height: 1fr; }
        #about { padding: 0 2; height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
        #offer { padding: 0 2; max-height: 4; }
        &.-wide #body { layout: horizontal; }
        &.-wide #lists { layout: vertical; width: 45%; height: 1fr; max-height: 100%; }
        &.-wide Page { width: 1fr; }
        &.-wide #about, &.-short #about, &.-short Page { display: none; }
        &.-short #lists { height: 1fr; }
    }
    """
    AUTO_FOCUS = ""
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (18, "-tall")]  # noqa: RUF012

    def __init__(self, path: Path, superseded: Callable[[], bool]) -> None:
        """It leaves once `superseded`: a draft was restored, or something else wrote the file."""
        super().__init__()
        self._path, self._superseded = path, superseded
        self._written: Proposal | None = None
        self._sources = Choices("1 Source", choices("source"), "csv")
        self._sinks = Choices("2 Sink", choices("sink"), "sqlite")
        self._active = self._sources
        self._proposal: Proposal | None = None
        self._with_example = True
        self._writing = False
        self._trouble = ""
        self._page = Page()
        self._page.can_focus = False
        self._about, self._offer = Picture(id="about"), Picture(id="offer")
        self._footer = StarterFooter()

    def compose(self) -> ComposeResult:
        yield StarterHeader(self._path.name)
        lists = Container(self._sources, self._sinks, id="lists")
        yield Container(lists, self._about, self._page, id="body")
        yield self._offer
        yield self._footer

    def on_mount(self) -> None:
        self._page.label(literal(self._path.name))
        self._activate(self._sources)
        self.set_interval(_GLANCE_S, self._leave_if_done)

    async def on_key(self, event: Key) -> None:
        typed = self._active.typed
        if self._writing:
            return
        if event.key in _KEYS:
            event.stop()
            await self.run_action(_KEYS[event.key])
        elif event.key == "backspace":
            self._narrow(typed[:-1])
        elif event.is_printable and event.character:
            self._narrow((typed + event.character)[:_LONGEST_FILTER])

    def on_choices_clicked(self, message: Choices.Clicked) -> None:
        self._activate(message.choices)

    def on_click(self) -> None:
        if self._offer.is_mouse_over:
            self.action_toggle_example()

    def action_go_on(self) -> None:
        if not self._active.matches:
            return
        if self._active is self._sources:
            self._activate(self._sinks)
        elif self._sources.matches:
            self._writing = True
            self._write()
        else:
            self._activate(self._sources)

    def action_back(self) -> None:
        if self._active.typed:
            self._narrow("")
        elif self._active is self._sinks:
            self._activate(self._sources)
        elif self.is_active:
            self.dismiss(None)

    def action_other_list(self) -> None:
        self._activate(self._sinks if self._active is self._sources else self._sources)

    def action_move(self, by: int) -> None:
        self._active.move(by)
        self._changed()

    def action_turn(self, by: int) -> None:
        self._page.scroll_relative(y=by * self._page.page, animate=False)

    def action_toggle_example(self) -> None:
        self._with_example = not self._with_example
        self._offer.draw(self._draw_offer)

    def _narrow(self, typed: str) -> None:
        self._active.narrow(typed)
        self._changed()

    def _activate(self, active: Choices) -> None:
        self._active = active
        for each in (self._sources, self._sinks):
            each.set_class(each is active, "-active").refresh()
        self._footer.next_step = "next: the sink" if active is self._sources else "write the config"
        self._footer.refresh()
        self._changed()

    def _changed(self) -> None:
        self._trouble = ""
        self._about.draw(lambda palette, _: quoted(self._active.description, palette.muted))
        self._show_proposal()

    async def _propose(self) -> Proposal:
        return await asyncio.to_thread(propose, self._path, self._sources.chosen, self._sinks.chosen)

    @work(exclusive=True, group="propose")
    async def _show_proposal(self) -> None:
        self._proposal = await self._propose()
        self._page.draw(self._draw_config)
        self._offer.draw(self._draw_offer)

    @work(group="write")
    async def _write(self) -> None:
        try:
            proposal = await self._propose()
            await asyncio.to_thread(proposal.write, with_example=self._with_example)
        except FaucetError as error:
            self._writing, self._trouble = False, explain(error)
            self._offer.draw(self._draw_offer)
        else:
            self._written = proposal
            self._leave_if_done()

    def _leave_if_done(self) -> None:
        # Only the screen in front can leave, and a question may have come up over this one.
        if self.is_active and (self._written or (self._superseded() and not self._writing)):
            self.dismiss(self._written)

    def _draw_config(self, palette: Palette) -> Iterator[Text]:
        lines = list(highlighted(self._proposal.text if self._proposal else "", palette))
        if len(lines) > self._page.page:
            # What differs from one choice to the next: the keys under `pipeline`.
            lines = [line[2:] for line in lines if re.match(r" +[^ #]", line.plain)]
        return iter(lines)

    def _draw_offer(self, palette: Palette, _: int) -> Text:
        if self._trouble:
            return quoted(f"✗ {self._trouble}", palette.bad)
        if not (self._proposal and self._proposal.example):
            return Text()
        return Text.assemble(
            ("[x] " if self._with_example else "[ ] ", palette.good),
            (f"Also write example rows to {literal(str(self._proposal.example))}  ", palette.text),
            ("^e", palette.accent),
            (" change", palette.muted),
        )


async def start_out(config: ConfigTab) -> None:
    await config.opened.wait()
    if not config.editor.text:  # Or else a draft was restored.
        await _choose(config)
    config.focus_main()


async def _choose(config: ConfigTab) -> None:
    if written := await config.app.push_screen_wait(Starter(config.path, lambda: bool(config.editor.text))):
        await config.buffer.sync()
        config.editor.move_cursor(written.cursor)
        # After the news that the file changed on disk, which is no news here.
        config.app.call_later(config.app.clear_notifications)
        run, preview = key_for(config.app, "app.run"), key_for(config.app, "app.preview")
        config.notify(f"{run} runs it, {preview} previews its rows.", title=f"Wrote {config.path.name}")

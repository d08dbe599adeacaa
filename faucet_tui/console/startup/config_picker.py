"""Lists a folder's configs with the status of each, for the user to choose one."""

import asyncio
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.message import Message

from faucet_tui.config.loader import load_config
from faucet_tui.config.resolve.choices import NO_CHOICES, Choices
from faucet_tui.config.syntax.parser import MAX_BYTES
from faucet_tui.console.actions import Action
from faucet_tui.console.base_app import ThemedApp
from faucet_tui.console.config.buffer import edition_of
from faucet_tui.console.escaping import literal
from faucet_tui.console.history.current_runs import current_runs
from faucet_tui.console.palette import Palette
from faucet_tui.console.startup.name_dialog import Naming
from faucet_tui.console.status_bars import Bar, Fact, Footer, Piece, Rank, Sides, config_facts, run_facts
from faucet_tui.console.themes import Themes
from faucet_tui.console.widgets.drawing import elide, quoted, stack
from faucet_tui.console.widgets.line_view import CURSOR_KEYS, Lines
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.control.records import files_of_runs
from faucet_tui.control.runs import list_runs
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted

MOST_ENTRIES = 20_000
MOST_FILES = 500

_SUFFIXES = (".yaml", ".yml", ".json")
# By its words rather than its structure, so that a config with a syntax error is still listed.
_KEYS = re.compile(rb"""(?:^|[\r{,])[ \t]*["']?(pipeline|source|sinks?)["']?[ \t]*:""", re.MULTILINE)
_EXTENDS = re.compile(rb"(?:^|\r)extends:", re.MULTILINE)
_RECHECK_S = 15
"""A variable or a file that a config names may change while the config does not."""

_GAP = "  "
_CHECK_WIDTH = 12
_ROUTE_WIDTH = 21
_RUN_WIDTH = 14

_PAUSE_S = 1.0
_ACTIONS = (
    Action("n", "new", "New config", "Choose a source and a sink", "new config"),
    Action("f9", "next_theme", "Next theme", "Change the colours", "theme", general=True),
    Action("ctrl+q", "quit", "Quit", "Leave; runs go on", "quit", general=True),
)


# The configs in a folder, and how each stands. Every call blocks.


@dataclass(frozen=True, slots=True)
class Listing:
    configs: list[Path]
    whole: bool
    """False when the folder holds more than was looked at."""


@dataclass(frozen=True, slots=True)
class Verdict:
    fact: Fact
    route: str = ""
    """Such as `csv → sqlite`."""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Standing:
    verdict: Verdict
    run: Fact | None
    """Of its live runs and its last ones, the worst."""
    run_error: str = ""
    live: bool = False


class Survey:
    """Reads a file again only when it has changed."""

    def __init__(self, folder: Path, choices: Choices = NO_CHOICES) -> None:
        self._choices = choices
        self.folder = folder
        self._likeness: dict[Path, tuple[object, bool]] = {}
        self._verdicts: dict[Path, tuple[object, Verdict]] = {}

    def listing(self) -> Listing:
        try:
            with os.scandir(self.folder) as found:
                names = [entry.name for entry in islice(found, MOST_ENTRIES + 1)]
        except OSError as error:
            raise FaucetError(f"cannot list {self.folder}: {error.strerror}") from None
        files = [name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith(".")]
        # JSON comes last: a folder of data can hold any amount of it.
        files.sort(key=lambda name: (name.lower().endswith(".json"), name))
        paths = [self.folder / name for name in sorted(files[:MOST_FILES], key=str.casefold)]
        whole = len(names) <= MOST_ENTRIES and len(files) <= MOST_FILES
        return Listing([path for path in paths if self._is_config(path)], whole)

    def standing(self, path: Path) -> Standing:
        edition = (edition_of(path), time.monotonic() // _RECHECK_S)
        if path not in self._verdicts or self._verdicts[path][0] != edition:
            self._verdicts[path] = edition, _judge(path, self._choices)
        verdict = self._verdicts[path][1]
        try:
            runs = current_runs(list_runs(path, brief=True))
        except (FaucetError, OSError) as error:
            return Standing(verdict, Fact(Rank.SILENT, "bad", "? cannot see its runs"), explain(error))
        errors = [run.progress.error for run in runs]
        errors += [each.error for run in runs for each in run.progress.partitions]
        worst = min(run_facts(runs, time.time()), key=lambda fact: fact.rank, default=None)
        return Standing(
            verdict, worst, next(filter(None, errors), ""), any(run.progress.live for run in runs)
        )

    def _is_config(self, path: Path) -> bool:
        edition = edition_of(path)
        if path not in self._likeness or self._likeness[path][0] != edition:
            self._likeness[path] = edition, _looks_like_config(path)
        return self._likeness[path][1]


def _looks_like_config(path: Path) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return False
        # Without NULs, so that a config saved as UTF-16 is listed, with what is wrong with it.
        content = path.read_bytes().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        return len(set(_KEYS.findall(content))) >= 2 or bool(_EXTENDS.search(content) or files_of_runs(path))
    except OSError:
        return True


def _judge(path: Path, choices: Choices) -> Verdict:
    try:
        loaded = load_config(path, choices=choices)
        fact = next(config_facts(loaded))
        if (config := loaded.config) is None:
            return Verdict(fact, detail=loaded.errors[0].told_from(path))
        pipeline = config.sample_pipeline()
        source, sink = pipeline.source, pipeline.sink
        if config.needs_backfill or config.source_tokens or config.sink_tokens:
            detail = f"{config.name}: depends on the clock, or on a backfill's window"
        else:
            detail = f"{source.describe()} → {sink.describe()}"
        return Verdict(fact, f"{source.type_name} → {sink.type_name}", detail)
    except Exception as error:
        # Other packages' connectors run here too, and a fault in one must not hide the other configs.
        return Verdict(Fact(Rank.INVALID, "bad", "✗ not checked"), detail=explain(error))


class Configs(Lines):
    BINDINGS: ClassVar[list[BindingType]] = [*CURSOR_KEYS, Binding("enter", "choose", "Open")]

    heading_height = 1

    class Moved(Message):
        """Another config is under the cursor, or there is news of it."""

    @dataclass
    class Chosen(Message):
        path: Path

    def __init__(self, selected: Path | None) -> None:
        super().__init__()
        self.selected = selected
        self.paths: Sequence[Path] = ()
        self.standings: dict[Path, Standing] = {}
        self._longest_name = 0

    def show(self, paths: Sequence[Path]) -> None:
        """The cursor stays on its config as others come and go."""
        if paths != self.paths:
            self.paths = paths
            self._longest_name = max((cell_len(literal(path.name)) for path in paths), default=0)
            self.set_row_count(len(paths))
            self._go(self._cursor)

    def update(self, path: Path, standing: Standing) -> None:
        if self.standings.get(path) != standing:
            self.standings[path] = standing
            self.refresh()
            self.post_message(self.Moved())

    def action_move(self, by: int) -> None:
        self._go(self._cursor + by)

    def action_turn(self, by: int) -> None:
        self.action_move(by * self.page)

    def action_first(self) -> None:
        self._go(0)

    def action_last(self) -> None:
        self._go(len(self.paths))

    def action_choose(self) -> None:
        if self.selected and self.selected in self.paths:
            self.post_message(self.Chosen(self.selected))

    def on_resize(self) -> None:
        self.reveal(self._cursor)

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.paths):
            self._go(row)
            if event.chain > 1:
                self.action_choose()

    def draw_heading(self, palette: Palette) -> Text:
        return self._line(*(Text(word, palette.heading) for word in ("FILE", "CONFIG", "PIPELINE", "RUN")))

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self.paths):
            return Text()
        path, (name_width, *_, run_width) = self.paths[row], self._widths()
        name = Text(elide(literal(path.name), name_width), palette.text)
        if standing := self.standings.get(path):
            check = _said(standing.verdict.fact, _CHECK_WIDTH, palette)
            route = Text(literal(standing.verdict.route), palette.muted)
            run = (
                _said(standing.run, run_width, palette) if standing.run else Text("never run", palette.faint)
            )
            line = self._line(name, check, route, run)
        else:
            line = self._line(name, Text("◌", palette.faint), Text(), Text())
        if path == self.selected:
            line.stylize(palette.selected)
        return line

    @property
    def _cursor(self) -> int:
        return self.paths.index(self.selected) if self.selected in self.paths else 0

    def _go(self, row: int) -> None:
        if self.paths:
            self.selected = self.paths[max(0, min(row, len(self.paths) - 1))]
            self.reveal(self._cursor)
        self.refresh()
        self.post_message(self.Moved())

    def _widths(self) -> tuple[int, int, int, int]:
        """A column that does not fit has none."""
        room = self.row_width
        check = _CHECK_WIDTH if room >= 46 else 1
        route = _ROUTE_WIDTH if room >= 72 else 0
        room -= check + route + len(_GAP) * (3 if route else 2)
        name = max(4, min(self._longest_name, room - _RUN_WIDTH))
        return name, check, route, max(1, room - name)

    def _line(self, *cells: Text) -> Text:
        shown = [(cell, width) for cell, width in zip(cells, self._widths(), strict=True) if width]
        for cell, width in shown:
            cell.truncate(width, overflow="ellipsis" if width > 1 else "crop", pad=True)
        return Text(_GAP).join(cell for cell, _ in shown)


def _said(fact: Fact, width: int, palette: Palette) -> Text:
    words = fact.text if cell_len(fact.text) <= width else fact.brief or fact.text
    return Text(words, getattr(palette, fact.tone))


class FolderHeader(Bar):
    def __init__(self, folder: Path, configs: Configs) -> None:
        super().__init__()
        self._folder, self._configs = literal(str(folder)), configs

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        known = [found for path in self._configs.paths if (found := self._configs.standings.get(path))]
        runs = [each.run for each in known if each.run]
        counts = [
            (sum(run.tone == "bad" for run in runs), "✗ {} in trouble", palette.bad + Style(bold=True)),
            (sum(each.verdict.fact.tone == "bad" for each in known), "✗ {} invalid", palette.bad),
            (sum(each.live for each in known), "● {} live", palette.good),
        ]
        right = [Piece(Text(f" {words.format(count)} ", style)) for count, words, style in counts if count]
        product = Piece(Text(" faucet-tui ", palette.accent + Style(bold=True)))
        folder = Piece(Text(f" {elide(self._folder, max(12, self.size.width - 50))} "))
        yield [product, folder], right
        yield [folder], right
        yield [folder], right[:1]
        yield [], right[:1]


class FolderList(ThemedApp):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Configs"
    CSS = """
    Configs { height: 1fr; }
    #detail { height: 5; }
    .-short #detail { height: 1; border: none; }
    .-short Configs, .-short Configs:focus { border: none; }
    """
    VERTICAL_BREAKPOINTS = [(0, "-short"), (16, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(each.binding() for each in _ACTIONS),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(
        self, folder: Path, themes: Themes, selected: Path | None = None, choices: Choices = NO_CHOICES
    ) -> None:
        super().__init__(themes)
        self._survey = Survey(folder, choices)
        self._elsewhere = folder.resolve() != Path.cwd()
        self._nothing_listed = "Looking for configs…"
        self.configs = Configs(selected)
        self._header = FolderHeader(folder, self.configs)
        self._detail = Pane(id="detail")
        self._footer = Footer()

    def compose(self) -> ComposeResult:
        yield from (self._header, self.configs, self._detail, self._footer)

    def on_mount(self) -> None:
        self._footer.show(_ACTIONS)
        self._keep_fresh()
        self.on_configs_moved()

    def on_configs_chosen(self, message: Configs.Chosen) -> None:
        self.exit(message.path)

    def on_configs_moved(self) -> None:
        self._header.refresh()
        path = self.configs.selected
        if path is None or not self.configs.paths:
            self._detail.draw("", lambda palette, _: quoted(self._nothing_listed, palette.muted))
        else:
            self._detail.draw(literal(path.name), partial(_draw_detail, self.configs.standings.get(path)))

    @work(exclusive=True, group="new")
    async def action_new(self) -> None:
        if path := await self.push_screen_wait(Naming(self._survey.folder)):
            self.exit(path)

    @work(group="survey")
    async def _keep_fresh(self) -> None:
        while True:
            await self._list()
            for path in self.configs.paths:
                self.configs.update(path, await asyncio.to_thread(self._survey.standing, path))
            await asyncio.sleep(_PAUSE_S)

    async def _list(self) -> None:
        try:
            listing = await asyncio.to_thread(self._survey.listing)
        except FaucetError as error:
            self._nothing_listed = f"✗ {explain(error)}"
            self.configs.show([])
        else:
            key = self.keys.hint("app.new", "n")
            self._nothing_listed = f"There is no pipeline config here. Press {key} to start one."
            self.configs.show(listing.configs)
            title = counted(len(listing.configs), "config")
            cut = "" if listing.whole else f" · the folder is too large: at most {MOST_FILES} files are read"
            note = "relative paths start from the working directory, not from here" * self._elsewhere
            self.configs.label(title + cut, note)
        self.on_configs_moved()


def _draw_detail(standing: Standing | None, palette: Palette, _: int) -> Text:
    if standing is None:
        return Text()
    lines = [
        (standing.run_error, palette.bad),
        (standing.verdict.detail, palette.bad if standing.verdict.fact.tone == "bad" else palette.muted),
    ]
    return stack(quoted(words, style) for words, style in lines if words)

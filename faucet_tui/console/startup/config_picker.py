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
from faucet_tui.console.config.buffer import file_version
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.history.current_runs import current_runs
from faucet_tui.console.palette import Palette
from faucet_tui.console.startup.name_dialog import NameDialog
from faucet_tui.console.status_bars import (
    Bar,
    BarItem,
    BarLayout,
    Footer,
    Rank,
    StatusItem,
    config_statuses,
    run_statuses,
)
from faucet_tui.console.themes import Themes
from faucet_tui.console.widgets.drawing import data_text, elide, stack
from faucet_tui.console.widgets.line_view import CURSOR_KEYS, LineView
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.control.records import files_of_runs
from faucet_tui.control.runs import list_runs
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted

MAX_ENTRIES = 20_000
MAX_FILES = 500

_SUFFIXES = (".yaml", ".yml", ".json")
# Matched as text rather than parsed, so that a config with a syntax error is still listed.
_KEYS = re.compile(rb"""(?:^|[\r{,])[ \t]*["']?(pipeline|source|sinks?)["']?[ \t]*:""", re.MULTILINE)
_EXTENDS = re.compile(rb"(?:^|\r)extends:", re.MULTILINE)
_RECHECK_S = 15
"""How often to validate an unchanged config, since a variable or a file that it names may change."""

_GAP = "  "
_CHECK_WIDTH = 12
_ROUTE_WIDTH = 21
_RUN_WIDTH = 14

_POLL_S = 1.0
_ACTIONS = (
    Action("n", "new", "New config", "Choose a source and a sink", "new config"),
    Action("f9", "next_theme", "Next theme", "Change the colours", "theme", general=True),
    Action("ctrl+q", "quit", "Quit", "Exit; runs continue", "quit", general=True),
)


@dataclass(frozen=True, slots=True)
class Listing:
    configs: list[Path]
    complete: bool
    """False if the folder holds more files than were scanned."""


@dataclass(frozen=True, slots=True)
class Validation:
    item: StatusItem
    route: str = ""
    """The source and sink types, such as `csv → sqlite`."""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class ConfigStatus:
    validation: Validation
    run: StatusItem | None
    """The worst status among the config's live and last runs."""
    run_error: str = ""
    live: bool = False


class FolderScanner:
    """Finds a folder's configs and their status, and caches what it has read. Every method blocks."""

    def __init__(self, folder: Path, choices: Choices = NO_CHOICES) -> None:
        self._choices = choices
        self.folder = folder
        self._is_config_cache: dict[Path, tuple[object, bool]] = {}
        self._validations: dict[Path, tuple[object, Validation]] = {}

    def listing(self) -> Listing:
        try:
            with os.scandir(self.folder) as found:
                names = [entry.name for entry in islice(found, MAX_ENTRIES + 1)]
        except OSError as error:
            raise FaucetError(f"cannot list {self.folder}: {error.strerror}") from None
        files = [name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith(".")]
        # JSON comes last: a folder of data can hold any amount of it.
        files.sort(key=lambda name: (name.lower().endswith(".json"), name))
        paths = [self.folder / name for name in sorted(files[:MAX_FILES], key=str.casefold)]
        complete = len(names) <= MAX_ENTRIES and len(files) <= MAX_FILES
        return Listing([path for path in paths if self._is_config(path)], complete)

    def status(self, path: Path) -> ConfigStatus:
        version = (file_version(path), time.monotonic() // _RECHECK_S)
        if path not in self._validations or self._validations[path][0] != version:
            self._validations[path] = version, _validate(path, self._choices)
        validation = self._validations[path][1]
        try:
            runs = current_runs(list_runs(path, brief=True))
        except (FaucetError, OSError) as error:
            return ConfigStatus(
                validation, StatusItem(Rank.UNRESPONSIVE, "bad", "? cannot read its runs"), explain(error)
            )
        errors = [run.progress.error for run in runs]
        errors += [each.error for run in runs for each in run.progress.partitions]
        worst = min(run_statuses(runs, time.time()), key=lambda item: item.rank, default=None)
        return ConfigStatus(
            validation, worst, next(filter(None, errors), ""), any(run.progress.live for run in runs)
        )

    def _is_config(self, path: Path) -> bool:
        version = file_version(path)
        if path not in self._is_config_cache or self._is_config_cache[path][0] != version:
            self._is_config_cache[path] = version, _looks_like_config(path)
        return self._is_config_cache[path][1]


def _looks_like_config(path: Path) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return False
        # Without NULs, so that a config saved as UTF-16 is listed, with what is wrong with it.
        content = path.read_bytes().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        return len(set(_KEYS.findall(content))) >= 2 or bool(_EXTENDS.search(content) or files_of_runs(path))
    except OSError:
        return True


def _validate(path: Path, choices: Choices) -> Validation:
    try:
        loaded = load_config(path, choices=choices)
        item = next(config_statuses(loaded))
        if (config := loaded.config) is None:
            return Validation(item, detail=loaded.errors[0].told_from(path))
        pipeline = config.sample_pipeline()
        source, sink = pipeline.source, pipeline.sink
        if config.needs_backfill or config.source_tokens or config.sink_tokens:
            detail = f"{config.name}: depends on the clock, or on a backfill's window"
        else:
            detail = f"{source.describe()} → {sink.describe()}"
        return Validation(item, f"{source.type_name} → {sink.type_name}", detail)
    except Exception as error:
        # Other packages' connectors run here too, and a fault in one must not hide the other configs.
        return Validation(StatusItem(Rank.INVALID, "bad", "✗ not checked"), detail=explain(error))


class ConfigList(LineView):
    BINDINGS: ClassVar[list[BindingType]] = [*CURSOR_KEYS, Binding("enter", "choose", "Open")]

    heading_height = 1

    class Moved(Message):
        """The cursor moved, or a config's status changed."""

    @dataclass
    class Chosen(Message):
        path: Path

    def __init__(self, selected: Path | None) -> None:
        super().__init__()
        self.selected = selected
        self.paths: Sequence[Path] = ()
        self.statuses: dict[Path, ConfigStatus] = {}
        self._longest_name = 0

    def show(self, paths: Sequence[Path]) -> None:
        """Lists these configs, keeping the cursor on the selected one as others come and go."""
        if paths != self.paths:
            self.paths = paths
            self._longest_name = max((cell_len(sanitize(path.name)) for path in paths), default=0)
            self.set_row_count(len(paths))
            self._move_to(self._cursor)

    def update(self, path: Path, status: ConfigStatus) -> None:
        if self.statuses.get(path) != status:
            self.statuses[path] = status
            self.refresh()
            self.post_message(self.Moved())

    def action_move(self, by: int) -> None:
        self._move_to(self._cursor + by)

    def action_page(self, by: int) -> None:
        self.action_move(by * self.page)

    def action_first(self) -> None:
        self._move_to(0)

    def action_last(self) -> None:
        self._move_to(len(self.paths))

    def action_choose(self) -> None:
        if self.selected and self.selected in self.paths:
            self.post_message(self.Chosen(self.selected))

    def on_resize(self) -> None:
        self.reveal(self._cursor)

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.paths):
            self._move_to(row)
            if event.chain > 1:
                self.action_choose()

    def draw_heading(self, palette: Palette) -> Text:
        return self._line(*(Text(word, palette.heading) for word in ("FILE", "CONFIG", "PIPELINE", "RUN")))

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self.paths):
            return Text()
        path, (name_width, *_, run_width) = self.paths[row], self._widths()
        name = Text(elide(sanitize(path.name), name_width), palette.text)
        if status := self.statuses.get(path):
            check = _draw_status(status.validation.item, _CHECK_WIDTH, palette)
            route = Text(sanitize(status.validation.route), palette.muted)
            run = (
                _draw_status(status.run, run_width, palette)
                if status.run
                else Text("never run", palette.faint)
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

    def _move_to(self, row: int) -> None:
        if self.paths:
            self.selected = self.paths[max(0, min(row, len(self.paths) - 1))]
            self.reveal(self._cursor)
        self.refresh()
        self.post_message(self.Moved())

    def _widths(self) -> tuple[int, int, int, int]:
        """Returns the columns' widths, with 0 for a column that does not fit."""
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


def _draw_status(item: StatusItem, width: int, palette: Palette) -> Text:
    text = item.text if cell_len(item.text) <= width else item.brief or item.text
    return Text(text, getattr(palette, item.tone))


class FolderHeader(Bar):
    def __init__(self, folder: Path, configs: ConfigList) -> None:
        super().__init__()
        self._folder, self._configs = sanitize(str(folder)), configs

    def layouts(self, palette: Palette) -> Iterator[BarLayout]:
        known = [found for path in self._configs.paths if (found := self._configs.statuses.get(path))]
        runs = [each.run for each in known if each.run]
        counts = [
            (sum(run.tone == "bad" for run in runs), "✗ {} failing", palette.bad + Style(bold=True)),
            (sum(each.validation.item.tone == "bad" for each in known), "✗ {} invalid", palette.bad),
            (sum(each.live for each in known), "● {} live", palette.good),
        ]
        right = [BarItem(Text(f" {text.format(count)} ", style)) for count, text, style in counts if count]
        product = BarItem(Text(" faucet-tui ", palette.accent + Style(bold=True)))
        folder = BarItem(Text(f" {elide(self._folder, max(12, self.size.width - 50))} "))
        yield [product, folder], right
        yield [folder], right
        yield [folder], right[:1]
        yield [], right[:1]


class ConfigPicker(ThemedApp):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "ConfigList"
    CSS = """
    ConfigList { height: 1fr; }
    #detail { height: 5; }
    .-short #detail { height: 1; border: none; }
    .-short ConfigList, .-short ConfigList:focus { border: none; }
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
        self._scanner = FolderScanner(folder, choices)
        self._elsewhere = folder.resolve() != Path.cwd()
        self._empty_text = "Looking for configs…"
        self.configs = ConfigList(selected)
        self._header = FolderHeader(folder, self.configs)
        self._detail = Pane(id="detail")
        self._footer = Footer()

    def compose(self) -> ComposeResult:
        yield from (self._header, self.configs, self._detail, self._footer)

    def on_mount(self) -> None:
        self._footer.show(_ACTIONS)
        self._poll()
        self.on_config_list_moved()

    def on_config_list_chosen(self, message: ConfigList.Chosen) -> None:
        self.exit(message.path)

    def on_config_list_moved(self) -> None:
        self._header.refresh()
        path = self.configs.selected
        if path is None or not self.configs.paths:
            self._detail.draw("", lambda palette, _: data_text(self._empty_text, palette.muted))
        else:
            self._detail.draw(sanitize(path.name), partial(_draw_detail, self.configs.statuses.get(path)))

    @work(exclusive=True, group="new")
    async def action_new(self) -> None:
        if path := await self.push_screen_wait(NameDialog(self._scanner.folder)):
            self.exit(path)

    @work(group="scan")
    async def _poll(self) -> None:
        while True:
            await self._list()
            for path in self.configs.paths:
                self.configs.update(path, await asyncio.to_thread(self._scanner.status, path))
            await asyncio.sleep(_POLL_S)

    async def _list(self) -> None:
        try:
            listing = await asyncio.to_thread(self._scanner.listing)
        except FaucetError as error:
            self._empty_text = f"✗ {explain(error)}"
            self.configs.show([])
        else:
            key = self.keys.hint("app.new", "n")
            self._empty_text = f"There is no pipeline config here. Press {key} to start one."
            self.configs.show(listing.configs)
            title = counted(len(listing.configs), "config")
            truncated = (
                "" if listing.complete else f" · the folder is too large: at most {MAX_FILES} files are read"
            )
            note = "relative paths start from the working directory, not from here" * self._elsewhere
            self.configs.label(title + truncated, note)
        self.on_config_list_moved()


def _draw_detail(status: ConfigStatus | None, palette: Palette, _: int) -> Text:
    if status is None:
        return Text()
    lines = [
        (status.run_error, palette.bad),
        (status.validation.detail, palette.bad if status.validation.item.tone == "bad" else palette.muted),
    ]
    return stack(data_text(text, style) for text, style in lines if text)

"""A folder's configs, kept fresh, to choose one from."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from faucet_tui.config.choices import NO_CHOICES, Choices
from faucet_tui.console.actions import Action
from faucet_tui.console.bars import Bar, Footer, Piece, Sides
from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.starting.configs import Configs
from faucet_tui.console.starting.naming import Naming
from faucet_tui.console.starting.survey import MOST_FILES, Standing, Survey
from faucet_tui.console.themed import ThemedApp
from faucet_tui.console.themes import Themes
from faucet_tui.console.widgets.drawing import elide, quoted, stack
from faucet_tui.console.widgets.picture import Pane
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted

_PAUSE_S = 1.0
_ACTIONS = (
    Action("n", "new", "New config", "Choose a source and a sink", "new config"),
    Action("f9", "next_theme", "Next theme", "Change the colours", "theme", general=True),
    Action("ctrl+q", "quit", "Quit", "Leave; runs go on", "quit", general=True),
)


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

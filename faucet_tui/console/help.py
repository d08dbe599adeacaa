"""Shows the help: the focused pane, its keys and its symbols, then the keys that work everywhere."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.actions import parse
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.dom import DOMNode
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from faucet_tui.console.actions import ACTIONS, Action
from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.keymap import spelled
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.status_marks import BATCH_MARKS, MARKS, ODD, UNIT_MARKS, Mark

_KEY_WIDTH = 11


@dataclass(frozen=True, slots=True)
class Guide:
    title: str
    shows: str
    symbols: Mapping[Mark, str] = field(default_factory=dict)


_PROBLEMS = {
    Mark("✗", "error", "bad"): "The config cannot run until it is mended",
    Mark("!", "warning", "warn"): "It runs, but perhaps not as you mean it to",
}
_PARTITIONS = {
    MARKS["stalled"]: "A batch failed for good; the timer runs",
    MARKS["retrying"]: "A batch met an error that may pass",
    MARKS["at_limit"]: "Too many batches pending, so it is not read",
    MARKS["slow"]: "No error, but it waits or falls behind",
    MARKS["paused"]: "Not read until it is resumed",
    MARKS["running"]: "Rows are flowing",
    MARKS["idle"]: "There is nothing to read",
    MARKS["done"]: "Read to its end, and written",
    MARKS["unknown"]: "The process does not say",
}
_BATCHES = {
    BATCH_MARKS["f"]: "Nothing after it is committed",
    BATCH_MARKS["r"]: "It will be tried again",
    BATCH_MARKS["i"]: "On its way to the sink",
    BATCH_MARKS["w"]: "Committed once all before it are written",
    BATCH_MARKS["q"]: "Read, and waiting for its turn",
}
_WINDOWS = {
    UNIT_MARKS["d"]: "Its rows are written",
    UNIT_MARKS["r"]: "Being read and written",
    UNIT_MARKS["q"]: "Waiting for its turn",
    UNIT_MARKS["f"]: "Select it for the cause",
    UNIT_MARKS["p"]: "It ran before its end had come",
    ODD: "Done, with far fewer rows than its neighbours",
}

GUIDES = {
    "ConfigTab": Guide(
        "Editor", "The config, checked as you type. A run reads the saved file, not this text.", _PROBLEMS
    ),
    "Problems": Guide(
        "Problems", "What is wrong with the config, errors first. Enter goes there.", _PROBLEMS
    ),
    "FindBar": Guide("Find", "Enter or ↓ goes to the next match, ↑ to the previous, and esc to the text."),
    "MonitorTab": Guide("Monitor", "The live run, whoever started it, or else the last one."),
    "PartitionTable": Guide(
        "Partitions",
        "Each part of the source, worst first. All before POSITION is written; PENDING batches are "
        "read but not yet committed, and LAG is the way to the source's end.",
        _PARTITIONS,
    ),
    "#partition": Guide(
        "Selected partition", "What it waits for, and its pending batches, oldest first.", _BATCHES
    ),
    "#trouble": Guide("The run's trouble", "Why the run failed or is held up, apart from any one partition."),
    "RunLog": Guide("Log", "The run's latest lines. It follows them until you scroll up; end follows again."),
    "BackfillTab": Guide(
        "Windows", "The range, a cell for each window. Done windows are not run again on a resume.", _WINDOWS
    ),
    "RangeFrame": Guide(
        "Range",
        "From is included and To is not. Each takes a date, a time, or a distance such as -7d. "
        "The plan is redrawn as you type, and nothing runs until you launch it.",
    ),
    "#unit": Guide("Selected window", "Its bounds, its query, and how its last attempt ended.", _WINDOWS),
}
"""By a widget's id or the name of its class. One without a guide has that of what holds it."""


def guide_of(pane: Widget) -> Guide | None:
    names = (name for node in pane.ancestors_with_self for name in (f"#{node.id}", type(node).__name__))
    return next((GUIDES[name] for name in names if name in GUIDES), None)


class Help(ModalScreen[None]):
    DEFAULT_CSS = """
    Help {
        align: center middle; background: $background 55%;
        Dialog { width: 88; padding: 0 1; }
        VerticalScroll { height: auto; max-height: 92vh; }
        Static { margin-bottom: 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter", "dismiss", "Close"),
        Binding("f1", "dismiss", "Close", id="app.help"),
    ]

    def __init__(
        self, name: str, tab: Widget, actions: Sequence[Action] = ACTIONS, *, for_good: bool = False
    ) -> None:
        """With `for_good`, a key that the tab refuses now will never work, so it is left out."""
        super().__init__()
        focused = tab.screen.focused
        pane = focused if focused and tab in focused.ancestors else tab
        self._guide = guide_of(pane) or Guide(name, "")
        around = pane.ancestors_with_self
        keys = _explained(around[: around.index(tab) + 1])
        self._own = [each for each in keys if not for_good or tab.check_action(*parse(each.action)[1:])]
        self._general = [each.binding() for each in actions]

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        with Dialog(f"Help · {self._guide.title}", "↑↓ scroll · esc close"), VerticalScroll():
            yield Static(Text(self._guide.shows))
            if self._own:
                yield Static(_keys("Keys", self._own, palette))
            if symbols := self._guide.symbols:
                table = _table(palette, _KEY_WIDTH)
                for mark, meaning in symbols.items():
                    table.add_row(mark.draw(palette), Text(meaning))
                yield Static(table)
            yield Static(_keys("Everywhere", self._general, palette))


def _explained(nodes: Iterable[DOMNode]) -> Iterator[Binding]:
    """The bindings that have a tooltip, the innermost widget's first."""
    for node in nodes:
        ours = (kind for kind in type(node).__mro__ if kind.__module__.startswith("faucet_tui"))
        for binding in Binding.make_bindings(
            each for kind in ours for each in vars(kind).get("BINDINGS", ())
        ):
            if binding.tooltip:
                yield binding


def _keys(heading: str, bindings: list[Binding], palette: Palette) -> Table:
    rows: dict[tuple[str, str], dict[str, None]] = {}
    for binding in bindings:
        keys = dict.fromkeys(map(spelled, palette.keys.of(binding)))
        rows.setdefault((binding.description, binding.tooltip), {}).update(keys)
    table = _table(palette, _KEY_WIDTH, 0)
    table.add_row(Text(heading, palette.heading))
    for (title, tooltip), keys in rows.items():
        table.add_row(Text(" ".join(keys), palette.accent), Text(title), Text(tooltip))
    return table


def _table(palette: Palette, *widths: int) -> Table:
    table = Table.grid(padding=(0, 1))
    for width in widths:
        table.add_column(min_width=width, no_wrap=True)
    table.add_column(style=palette.muted, overflow="fold")
    return table

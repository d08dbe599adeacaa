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
from faucet_tui.console.keymap import key_label
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.status_marks import BATCH_MARKS, FLAGGED, MARKS, WINDOW_MARKS, Mark

_KEY_WIDTH = 11


@dataclass(frozen=True, slots=True)
class PaneHelp:
    title: str
    description: str
    symbols: Mapping[Mark, str] = field(default_factory=dict)


_PROBLEMS = {
    Mark("✗", "error", "bad"): "The config cannot run until this is fixed",
    Mark("!", "warning", "warn"): "The config runs, but may not do what you intend",
}
_PARTITIONS = {
    MARKS["stalled"]: "A batch failed permanently; the timer is running",
    MARKS["retrying"]: "A batch hit a transient error",
    MARKS["at_limit"]: "Too many batches pending, so it is not read",
    MARKS["slow"]: "No error, but a batch is old or lag is growing",
    MARKS["paused"]: "Not read until it is resumed",
    MARKS["running"]: "Rows are flowing",
    MARKS["idle"]: "There is nothing to read",
    MARKS["done"]: "Read to its end, and written",
    MARKS["unknown"]: "The process does not report its state",
}
_BATCHES = {
    BATCH_MARKS["f"]: "Nothing after it is committed",
    BATCH_MARKS["r"]: "It will be retried",
    BATCH_MARKS["i"]: "On its way to the sink",
    BATCH_MARKS["w"]: "Committed once all before it are written",
    BATCH_MARKS["q"]: "Read, and waiting to be written",
}
_WINDOWS = {
    WINDOW_MARKS["d"]: "Its rows are written",
    WINDOW_MARKS["r"]: "Being read and written",
    WINDOW_MARKS["q"]: "Not started yet",
    WINDOW_MARKS["f"]: "Select it for the cause",
    WINDOW_MARKS["p"]: "It ran before the window had ended",
    FLAGGED: "Done, with far fewer rows than its neighbours",
}

PANE_HELP = {
    "ConfigTab": PaneHelp(
        "Editor", "The config, checked as you type. A run reads the saved file, not this text.", _PROBLEMS
    ),
    "Problems": PaneHelp(
        "Problems", "What is wrong with the config, errors first. Enter goes there.", _PROBLEMS
    ),
    "FindBar": PaneHelp("Find", "Enter or ↓ goes to the next match, ↑ to the previous, and esc to the text."),
    "MonitorTab": PaneHelp("Monitor", "The live run, whoever started it, or else the last one."),
    "PartitionTable": PaneHelp(
        "Partitions",
        "Each part of the source, worst first. All before POSITION is written; PENDING batches are "
        "read but not yet committed, and LAG is the distance to the source's end.",
        _PARTITIONS,
    ),
    "#partition": PaneHelp(
        "Selected partition", "What it waits for, and its pending batches, oldest first.", _BATCHES
    ),
    "#problem": PaneHelp("Run error", "Why the run failed or is blocked, apart from any one partition."),
    "RunLog": PaneHelp(
        "Log", "The run's latest lines. It follows them until you scroll up; end follows again."
    ),
    "BackfillTab": PaneHelp(
        "Windows", "The range, a cell for each window. Done windows are not run again on a resume.", _WINDOWS
    ),
    "RangeFrame": PaneHelp(
        "Range",
        "From is included and To is not. Each takes a date, a time, or an offset such as -7d. "
        "The plan is redrawn as you type, and nothing runs until you launch it.",
    ),
    "#window-detail": PaneHelp(
        "Selected window", "Its bounds, its query, and how its last attempt ended.", _WINDOWS
    ),
}
"""Keyed by a widget's id or class name. A widget with no entry uses its nearest ancestor's."""


def help_for(pane: Widget) -> PaneHelp | None:
    names = (name for node in pane.ancestors_with_self for name in (f"#{node.id}", type(node).__name__))
    return next((PANE_HELP[name] for name in names if name in PANE_HELP), None)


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
        self, name: str, tab: Widget, actions: Sequence[Action] = ACTIONS, *, hide_disabled: bool = False
    ) -> None:
        """Collects the focused pane's keys. `hide_disabled` omits those that the tab has disabled."""
        super().__init__()
        focused = tab.screen.focused
        pane = focused if focused and tab in focused.ancestors else tab
        self._pane_help = help_for(pane) or PaneHelp(name, "")
        ancestors = pane.ancestors_with_self
        keys = _documented_bindings(ancestors[: ancestors.index(tab) + 1])
        self._pane_bindings = [
            each for each in keys if not hide_disabled or tab.check_action(*parse(each.action)[1:])
        ]
        self._app_bindings = [each.binding() for each in actions]

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        with Dialog(f"Help · {self._pane_help.title}", "↑↓ scroll · esc close"), VerticalScroll():
            yield Static(Text(self._pane_help.description))
            if self._pane_bindings:
                yield Static(_key_table("Keys", self._pane_bindings, palette))
            if symbols := self._pane_help.symbols:
                table = _table(palette, _KEY_WIDTH)
                for mark, meaning in symbols.items():
                    table.add_row(mark.draw(palette), Text(meaning))
                yield Static(table)
            yield Static(_key_table("Everywhere", self._app_bindings, palette))


def _documented_bindings(nodes: Iterable[DOMNode]) -> Iterator[Binding]:
    """Yields the bindings that have a tooltip, the innermost widget's first."""
    for node in nodes:
        ours = (cls for cls in type(node).__mro__ if cls.__module__.startswith("faucet_tui"))
        for binding in Binding.make_bindings(each for cls in ours for each in vars(cls).get("BINDINGS", ())):
            if binding.tooltip:
                yield binding


def _key_table(heading: str, bindings: list[Binding], palette: Palette) -> Table:
    rows: dict[tuple[str, str], dict[str, None]] = {}
    for binding in bindings:
        keys = dict.fromkeys(map(key_label, palette.keys.of(binding)))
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

"""What each pane shows and what its symbols mean, for the help."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from textual.widget import Widget

from faucet_tui.console.widgets.marks import BATCH_MARKS, MARKS, ODD, UNIT_MARKS, Mark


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

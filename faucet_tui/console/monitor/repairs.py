"""Decides which repair keys apply to a partition, and asks for confirmation before each acts."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from faucet_tui.console.dialogs import ChoiceDialog, Dialog
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.messages import RepairRequested
from faucet_tui.console.palette import Palette, key_for
from faucet_tui.console.widgets.drawing import key_hint
from faucet_tui.control.messages import PartitionSnapshot, Repair, RowProgress, RunSnapshot
from faucet_tui.core.text import counted

RepairKind = Literal["retry", "retry_all", "skip", "pause", "rewind"]

_DEFAULT_KEYS: dict[RepairKind, str] = {
    "retry": "r",
    "retry_all": "R",
    "skip": "d",
    "pause": "p",
    "rewind": "w",
}
_NO_DLQ = """\
This run has no dead-letter queue, so skipping the batch would lose its rows. Add one under pipeline:

  dlq:
    sink:
      type: jsonl
      config: {path: dead-letters.jsonl, append: true}

Then restart the run. Or fix the cause, and retry."""


class RewindDialog(ModalScreen[str | None]):
    """Asks for a position, and returns it as typed. It has no default, so a stray enter does nothing."""

    DEFAULT_CSS = """
    RewindDialog {
        align: center middle; background: $background 55%;
        Static { margin: 1 1; }
        Input { margin: 0 1; }
    }
    """
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, partition: PartitionSnapshot, hint: str) -> None:
        super().__init__()
        self._partition, self._hint = partition, hint

    def compose(self) -> ComposeResult:
        now = f"It is at {self._partition.position}. " if self._partition.position else ""
        with Dialog(f"Rewind {self._partition.id}", "enter rewind · esc cancel"):
            yield Static(Content(sanitize(f"{now}Go back to {self._hint}:")))
            yield Input(placeholder="where to", compact=True)
            yield Static(
                Content.styled(
                    "! Rows from there on will be written again. "
                    "An upsert overwrites them; an append duplicates them.",
                    "$text-warning",
                )
            )

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if to := event.value.strip():
            self.dismiss(to)


def stalled(run: RunSnapshot) -> list[PartitionSnapshot]:
    ended = {row.id for row in run.progress.rows if not row.live}
    return [each for each in run.progress.partitions if each.state == "stalled" and each.row not in ended]


def stalls_with_one_cause(run: RunSnapshot) -> list[PartitionSnapshot]:
    """Lists every stalled partition if they all have the same error, and otherwise none."""
    found = stalled(run)
    return found if len({each.error for each in found}) == 1 and found[0].error else []


def available_repairs(run: RunSnapshot, partition: PartitionSnapshot | None) -> dict[RepairKind, str]:
    """Returns the label of each repair that applies now."""
    if _why_unavailable(run):
        return {}
    keys: dict[RepairKind, str] = {}
    retried, stalls = _to_retry(run, partition), len(stalled(run))
    if len(retried) > 1:
        keys["retry"] = f"retry all {stalls:,}"
    elif retried and retried[0] is partition:
        keys["retry"] = "retry" if partition.state == "stalled" else "retry now"
    if stalls > sum(each.state == "stalled" for each in retried):
        keys["retry_all"] = f"retry all {stalls:,} stalled"
    row = _row(run, partition)
    if partition is None or (row and not row.live):
        return keys
    if row and row.dlq and _can_skip(partition):
        keys["skip"] = "dead-letter and continue"
    if partition.state != "done":
        keys["pause"] = "resume" if partition.paused else "pause"
    if row and row.rewind_hint:
        keys["rewind"] = "rewind"
    return keys


def draw_keys(keys: dict[RepairKind, str], app: App[Any], width: int) -> Text:
    """Draws the repairs' key hints. On a narrow screen the last ones are dropped."""
    hints = [
        key_hint(key_for(app, f"monitor.{key}", _DEFAULT_KEYS[key]), label, Palette.of(app))
        for key, label in keys.items()
    ]
    while len(hints) > 1 and sum(each.cell_len + 3 for each in hints) - 3 > width:
        hints.pop()
    return Text("   ").join(hints)


def repair(tab: Widget, key: RepairKind, run: RunSnapshot, partition: PartitionSnapshot | None) -> None:
    """Repairs the partition that was selected when the key was pressed, even if the cursor then moves."""
    row = _row(run, partition)
    if reason := _why_unavailable(run):
        tab.notify(reason)
    elif key in ("retry", "retry_all"):
        _retry(tab, run, stalled(run) if key == "retry_all" else _to_retry(run, partition))
    elif partition is None:
        tab.notify("Pick a partition first.")
    elif key == "pause":
        action: Literal["resume", "pause"] = "resume" if partition.paused else "pause"
        tab.post_message(RepairRequested(run.id, Repair(action, partition.id, row=partition.row)))
    elif key == "skip":
        _skip(tab, run, partition, row.dlq if row else None)
    elif row and row.rewind_hint:
        _rewind(tab, run, partition, row.rewind_hint)
    else:
        tab.notify("This run cannot be rewound: its source has no stable order, or it replaces its output.")


def _why_unavailable(run: RunSnapshot) -> str:
    if run.kind == "backfill":
        return "A backfill is repaired window by window, on the Backfill tab."
    if not run.progress.live:
        return "This run has ended. A new one resumes from its last commit."
    if not run.responding:
        return "The run is not responding, so it cannot be repaired."
    return "" if run.progress.state == "running" else f"The run is {run.progress.state}."


def _row(run: RunSnapshot, partition: PartitionSnapshot | None) -> RowProgress | None:
    return next((row for row in run.progress.rows if partition and row.id == partition.row), None)


def _can_skip(partition: PartitionSnapshot) -> bool:
    return partition.state == "stalled" and not (partition.blocker and partition.blocker.stage == "read")


def _to_retry(run: RunSnapshot, partition: PartitionSnapshot | None) -> list[PartitionSnapshot]:
    if partition and partition.state == "retrying":
        return [partition]
    return stalls_with_one_cause(run) or [each for each in stalled(run) if each is partition]


def _retry(tab: Widget, run: RunSnapshot, partitions: Sequence[PartitionSnapshot]) -> None:
    many = len(partitions) > 1
    if not partitions:
        tab.notify("This partition has no failed batch." if stalled(run) else "Nothing is stalled.")
    elif many:
        tab.notify(f"Retrying all {counted(len(partitions), 'stalled partition')}.")
    for each in partitions:
        tab.post_message(RepairRequested(run.id, Repair("retry", each.id, row=each.row), quiet=many))


def _skip(tab: Widget, run: RunSnapshot, partition: PartitionSnapshot, dlq: str | None) -> None:
    def answered(choice: str | None) -> None:
        if choice == "skip":
            tab.post_message(RepairRequested(run.id, Repair("skip", partition.id, row=partition.row)))

    if partition.state != "stalled":
        tab.notify("This partition has no failed batch to skip.")
    elif not _can_skip(partition):
        tab.notify("The batch could not be read, so there are no records to dead-letter. Retry it.")
    elif dlq is None:
        tab.app.push_screen(ChoiceDialog("No dead-letter queue", _NO_DLQ, [("close", "Close")]))
    else:
        span = f" ({partition.blocker.span})" if partition.blocker else ""
        body = f"{partition.id} is stalled on a batch{span}. If you skip it, the sink will lack its rows."
        choices = [
            ("keep", "Leave it stalled"),
            (
                "skip",
                f"Skip it\nIts records go to the {dlq} dead-letter queue, and the\n"
                "partition continues. You can replay them from there.",
            ),
        ]
        tab.app.push_screen(ChoiceDialog("Skip the failed batch?", body, choices), answered)


def _rewind(tab: Widget, run: RunSnapshot, partition: PartitionSnapshot, hint: str) -> None:
    def answered(to: str | None) -> None:
        if to:
            tab.post_message(RepairRequested(run.id, Repair("rewind", partition.id, to, partition.row)))

    tab.app.push_screen(RewindDialog(partition, hint), answered)

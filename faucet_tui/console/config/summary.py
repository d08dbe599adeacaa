"""What a valid config will do, in a few lines."""

from dataclasses import dataclass

from textual.content import Content
from textual.widgets import Static

from faucet_tui.config.loader import Config
from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.console.escaping import literal
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import shorten


@dataclass(frozen=True, slots=True)
class Note:
    heading: str
    text: str
    colour: str = "$foreground"


def summarise(loaded: Config) -> list[Note]:
    """Blocks: describing a connector may look at its paths."""
    pipeline = loaded.sample_pipeline()
    notes = [
        Note("Reads", pipeline.source.describe()),
        Note("Writes", pipeline.sink.describe()),
        _mode(pipeline),
        _replay(pipeline),
    ]
    if loaded.needs_backfill:
        backfill = loaded.backfill
        window = f"Windows of {backfill.window}" if backfill.window else "One window"
        notes.append(
            Note("Backfill only", f"{window} in {backfill.timezone}, {backfill.concurrency} at a time.")
        )
    else:
        checkpoint = loaded.checkpoint
        commits = "" if pipeline.replacing else f"Commits every {format_duration(checkpoint.interval)}. "
        stall = f"A stall fails the run after {format_duration(checkpoint.stalled_fail_after)}."
        notes.append(Note("Checkpoint", commits + stall))
    return notes


def _mode(pipeline: Pipeline) -> Note:
    if pipeline.replacing:
        return Note("Replaces", "Output is staged, and swapped in when the run completes.")
    if pipeline.source.endless:
        return Note("Continues", "Runs until stopped, and goes on from there next time.")
    if pipeline.source.continues:
        return Note("Continues", "Each run reads what is new since the last one.")
    return Note("Continues", "Writes in place. After a completed run, the next reads everything again.")


def _replay(pipeline: Pipeline) -> Note:
    if pipeline.replacing or pipeline.sink.idempotent:
        return Note("✓ Replay-safe", "Rows that are read twice land once.", "$success")
    return Note("! Not replay-safe", "Rows that are read twice, as after a crash, land twice.", "$warning")


class Summary(Static):
    DEFAULT_CSS = """
    Summary {
        height: 1fr; padding: 0 1;
        border: round $border-blurred; border-title-color: $foreground-muted;
    }
    Summary.-stale { text-opacity: 55%; }
    """

    def __init__(self) -> None:
        super().__init__(
            Content.styled("Once the config is valid, this says what it will do.", "$foreground-muted")
        )

    def on_mount(self) -> None:
        self.border_title = "Pipeline"

    def show(self, name: str, notes: list[Note]) -> None:
        parts = [Content.styled(literal(name), "bold $primary")]
        parts += [
            Content.assemble(
                (note.heading, f"bold {note.colour}"),
                "\n",
                (shorten(literal(note.text), 200), "$foreground-muted"),
            )
            for note in notes
        ]
        content = Content("\n\n").join(parts)
        if content != self.content:
            self.update(content, layout=False)

"""The life of one row: queued, then skipped or run."""

import time

from msgspec.structs import replace

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.control.messages import Progress, RowProgress, RowState
from faucet_tui.core.secrets import scrub
from faucet_tui.worker.failing import failed
from faucet_tui.worker.live_run import LiveRun


class RowRun:
    def __init__(self, pipeline: Pipeline, work: LiveRun) -> None:
        self.id = pipeline.row
        self.pipeline = pipeline
        self.work = work
        self.state: RowState = "queued"
        """`running` lasts until the row has closed its sink and let go of its lock."""
        self.reason: str | None = None
        self._began_at: float | None = None
        self._outcome: Progress | None = None

    def begin(self) -> None:
        self._began_at, self.state = time.monotonic(), "running"

    def skip(self, reason: str) -> None:
        self.reason, self.state = reason, "skipped"

    def run(self) -> Progress:
        try:
            return self._end(self.work.run())
        except BaseException as error:
            return self.fail(error)

    def fail(self, error: BaseException) -> Progress:
        return self._end(failed(error, self.work.progress))

    def progress(self) -> Progress:
        """That of a run of this row alone."""
        if self.state in ("queued", "skipped"):
            idle = Progress(state="starting" if self.state == "queued" else "stopped")
            return self._described(idle, self.state)
        if self._outcome:
            return self._outcome
        progress = self.work.progress()
        return self._described(progress, progress.state)

    def _end(self, outcome: Progress) -> Progress:
        self._outcome = self._described(outcome, outcome.state)
        self.state = outcome.state
        return self._outcome

    def _described(self, progress: Progress, state: RowState) -> Progress:
        pipeline = self.pipeline
        replacing = progress.replacing and not pipeline.dry_run
        row = RowProgress(
            id=self.id,
            source=pipeline.source.type_name,
            sink=pipeline.sink.type_name,
            state=state,
            rows_read=progress.rows_read,
            rows_written=progress.rows_written,
            dead_letters=progress.dead_letters,
            error=progress.error,
            effort=progress.rows[0].effort if progress.rows else {},
            rewind_hint=progress.rows[0].rewind_hint if progress.rows else None,
            reason=self.reason,
            described=(scrub(pipeline.source.describe()), scrub(pipeline.sink.describe())),
            dlq=pipeline.dlq.sink.type_name if pipeline.dlq else None,
            replacing=replacing,
            seconds=None if self._began_at is None else time.monotonic() - self._began_at,
        )
        return replace(
            progress, rows=[row], replacing=replacing, dry_run=pipeline.dry_run, limit=pipeline.limit
        )

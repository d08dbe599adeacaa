"""One row of a `run`: the engine, on the row's saved positions and under its lock (rules 7 and 10)."""

import logging
import threading
from socket import gethostname

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.control.messages import Progress, Repair
from faucet_tui.core.errors import FaucetError, RefusedError
from faucet_tui.core.text import counted
from faucet_tui.engine.engine import Engine
from faucet_tui.state.database import Database
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.positions import Positions
from faucet_tui.worker.trial import consequence, outside_its_group, scratch_store

log = logging.getLogger(__name__)


class LiveRun:
    def __init__(self, pipeline: Pipeline, *, restart: bool = False, allow_changed: bool = False) -> None:
        self._pipeline = pipeline
        self._restart = restart
        self._allow_changed = allow_changed
        self._engine: Engine | None = None
        self._stopping = threading.Event()

    def check(self) -> None:
        """Raises RefusedError if `run` would now. Changes nothing."""
        pipeline = self._pipeline
        if not pipeline.state.exists():
            return
        with pipeline.state.open() as database:
            lock = _lock_name(pipeline)
            if lock and not pipeline.dry_run and database.is_locked(lock):
                raise _taken(pipeline)
            self._refuse_changed(Positions(database, pipeline.key))

    def run(self) -> Progress:
        pipeline = self._pipeline
        with scratch_store(pipeline) if pipeline.trial else pipeline.state.open() as database:
            _lock(database, pipeline)
            positions = Positions(database, pipeline.key)
            self._reconcile(positions)
            if pipeline.trial and pipeline.source.shared:
                pipeline = outside_its_group(pipeline, positions, restart=self._restart)
            saved = len(positions.load())
            # A source that is told to restart forgets the positions that it keeps itself.
            restart = self._restart and not pipeline.trial
            self._engine = Engine(pipeline, positions=positions, may_create=not saved, restart=restart)
            if self._stopping.is_set():
                self._engine.stop()
            resuming = f", from {counted(saved, 'saved position')}" if saved else ""
            log.info("%s → %s%s", pipeline.source.describe(), pipeline.sink.describe(), resuming)
            if pipeline.trial:
                log.log(logging.INFO if pipeline.dry_run else logging.WARNING, "%s", consequence(pipeline))
            return self._engine.run()

    def stop(self) -> None:
        self._stopping.set()
        if self._engine:
            self._engine.stop()

    def repair(self, repair: Repair) -> str:
        if self._engine is None:
            raise FaucetError("the run has not started yet")
        return self._engine.repair(repair)

    def progress(self) -> Progress:
        return self._engine.progress() if self._engine else Progress()

    def _refuse_changed(self, positions: Positions) -> None:
        if self._restart or self._allow_changed:
            return
        before = positions.fingerprint()
        changed = changes(before, self._pipeline.fingerprint)
        # A group's positions are its broker's, and what is known of them here is their fingerprint.
        if changed and (positions.load() or (self._pipeline.source.shared and before)):
            raise RefusedError(
                "the pipeline has changed since its positions were saved:\n"
                + "".join(f"  {line}\n" for line in changed)
                + "Use --restart to read from the beginning, or --allow-changed to go on from there.",
                ("--restart", "--allow-changed"),
            )

    def _reconcile(self, positions: Positions) -> None:
        """Leave only the saved positions that apply to this run."""
        pipeline = self._pipeline
        self._refuse_changed(positions)
        # A replaced output stands in for whatever the positions described.
        if self._restart or pipeline.replacing:
            positions.clear()
        if not pipeline.replacing and changes(positions.fingerprint(), pipeline.fingerprint):
            positions.adopt(pipeline.fingerprint)


def _lock(database: Database, pipeline: Pipeline) -> None:
    if (name := _lock_name(pipeline)) and not database.try_lock(name):
        raise _taken(pipeline)


def _lock_name(pipeline: Pipeline) -> str | None:
    if not pipeline.source.shared:
        return f"run {pipeline.key}"
    return f"file {gethostname()} {file}" if (file := pipeline.sink.output_file) else None


def _taken(pipeline: Pipeline) -> RefusedError:
    if pipeline.source.shared:
        return RefusedError(
            f"another member of the group already writes {pipeline.sink.output_file}; "
            "give each its own file, with a token such as ${env:MEMBER} in the path"
        )
    return RefusedError(
        f"{pipeline.name} is already running on this state store; "
        "watch it with `faucet-tui status`, or drain it with `faucet-tui stop`"
    )

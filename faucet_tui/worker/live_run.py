"""`run`: the engine, on the pipeline's saved positions and under its lock (rules 7 and 10)."""

import logging
import threading
from socket import gethostname

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.control.messages import Progress, Steer
from faucet_tui.core.errors import FaucetError, RefusedError
from faucet_tui.core.text import counted
from faucet_tui.engine.engine import Engine
from faucet_tui.state.database import Database
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.positions import Positions

log = logging.getLogger(__name__)


class LiveRun:
    def __init__(self, pipeline: Pipeline, *, restart: bool = False, allow_changed: bool = False) -> None:
        self._pipeline = pipeline
        self._restart = restart
        self._allow_changed = allow_changed
        self._engine: Engine | None = None
        self._stopping = threading.Event()

    def run(self) -> Progress:
        pipeline = self._pipeline
        with pipeline.state.open() as database:
            _lock(database, pipeline)
            positions = Positions(database, pipeline.key)
            saved = self._reconcile(positions)
            self._engine = Engine(pipeline, positions=positions, may_create=not saved, restart=self._restart)
            if self._stopping.is_set():
                self._engine.stop()
            resuming = f", from {counted(saved, 'saved position')}" if saved else ""
            log.info("%s → %s%s", pipeline.source.describe(), pipeline.sink.describe(), resuming)
            return self._engine.run()

    def stop(self) -> None:
        self._stopping.set()
        if self._engine:
            self._engine.stop()

    def obey(self, command: Steer) -> str:
        raise FaucetError(f"only a backfill can be steered, and this is a run of {self._pipeline.name}")

    def progress(self) -> Progress:
        return self._engine.progress() if self._engine else Progress()

    def _reconcile(self, positions: Positions) -> int:
        """Settle whether the saved positions apply to this config. Returns how many there are."""
        pipeline = self._pipeline
        if self._restart:
            positions.clear()
        saved = len(positions.load())
        changed = changes(positions.fingerprint(), pipeline.fingerprint)
        # A group's positions are its broker's, and what is known of them here is their fingerprint.
        has_positions = saved or (pipeline.source.shared and positions.fingerprint())
        if has_positions and changed and not (self._allow_changed or self._restart):
            raise RefusedError(
                "the pipeline has changed since its positions were saved:\n"
                + "".join(f"  {line}\n" for line in changed)
                + "Use --restart to read from the beginning, or --allow-changed to go on from there.",
                ("--restart", "--allow-changed"),
            )
        if pipeline.replacing:
            # Its output stands in for whatever the positions described.
            positions.clear()
            return 0
        if changed:
            positions.adopt(pipeline.fingerprint)
        return saved


def _lock(database: Database, pipeline: Pipeline) -> None:
    if not pipeline.source.shared:
        if not database.try_lock(f"run {pipeline.key}"):
            raise RefusedError(
                f"{pipeline.name} is already running on this state store; "
                "watch it with `faucet-tui status`, or drain it with `faucet-tui stop`"
            )
    elif (file := pipeline.sink.output_file) and not database.try_lock(f"file {gethostname()} {file}"):
        raise RefusedError(
            f"another member of the group already writes {file}; "
            "give each its own file, with a token such as ${env:MEMBER} in the path"
        )

"""Runs the checks of `doctor` on source, sinks and state side by side, each under a time-out."""

import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from typing import Any

from faucet_tui.config.loader import Config
from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.connectors.files.inspection import require_writable
from faucet_tui.connectors.sql.dialects.config import SqliteSourceConfig
from faucet_tui.connectors.sql.dialects.sqlite import Sqlite
from faucet_tui.connectors.sql.inspection import SERVER_ADVICE
from faucet_tui.control.inspection import Check, Part
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.resources import load
from faucet_tui.core.text import counted
from faucet_tui.data.batch import Batch
from faucet_tui.data.configs import SinkConfig
from faucet_tui.data.inspection import CheckFailedError, CheckReport, Keys, PlannedRun, inspection_hook
from faucet_tui.data.sink import Opening
from faucet_tui.engine.factory import build_connector
from faucet_tui.state.config import FileStateConfig, PostgresStateConfig
from faucet_tui.state.database import Database
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.migrations import VERSION
from faucet_tui.state.positions import Positions
from faucet_tui.state.postgres_url import describe
from faucet_tui.worker.inspection.preview import Sample, Sampler, chosen_clock, safe

Store = AbstractContextManager[Database]

PATIENCE = 8.0
"""Seconds for each check: less than the drivers' own time-outs, so that silence is reported as such."""

_SAMPLED_ROWS = 100
_GLANCE = 0.02
_TRANSFORMS = "transforms"
"""The title of the one check of the source that is about another block of the config."""


# The doctor's checks of the state store. Opening one would create or migrate it.


def check_state(pipeline: Pipeline, exam: CheckReport, resumes: bool) -> int:
    """How many saved positions a run would go on from."""
    config = pipeline.state
    if isinstance(config, FileStateConfig):
        store = _file_store(config, exam)
    elif isinstance(config, PostgresStateConfig):
        store = _postgres_store(config, exam)
    else:
        with exam.checking("store", "state"):
            exam.ok("in memory, so no run resumes")
        return 0
    if store is None:
        return 0
    with exam.checking("format", "state"), store as database:
        exam.ok(f"this release reads it (format {VERSION})")
        return _check_positions(pipeline, Positions(database, pipeline.key), exam) if resumes else 0


def _file_store(config: FileStateConfig, exam: CheckReport) -> Store | None:
    with exam.checking("store", "state", "config", "path"):
        require_writable(config.database_path)
        if not config.exists():
            exam.ok(f"{config.database_path} will be created")
            return None
        exam.ok(f"{config.database_path} can be written")
        return _copy_of(config)


@contextmanager
def _copy_of(config: FileStateConfig) -> Iterator[Database]:
    """A copy can be opened just as a run would open the store."""
    with tempfile.TemporaryDirectory() as folder:
        copy = FileStateConfig(path=folder)
        with (
            closing(
                Sqlite(SqliteSourceConfig(database_url=str(config.database_path), query="SELECT 1"))
            ) as original,
            closing(sqlite3.connect(copy.database_path)) as target,
        ):
            try:
                with original.session():
                    original.sql.backup(target)
            except FaucetError as error:
                raise FaucetError(f"{error}; restore it, or move it away to start over") from None
        try:
            database = copy.open()
        except FaucetError as error:
            raise FaucetError(str(error).replace(folder, str(config.database_path.parent))) from None
        with database:
            yield database


def _postgres_store(config: PostgresStateConfig, exam: CheckReport) -> Store | None:
    if config.extra and not config.extra.installed:
        raise FaucetError(f"postgres needs a driver; {config.extra.advice}")
    from faucet_tui.connectors.sql.dialects.postgres.catalog import require_creating, require_privileges
    from faucet_tui.state.postgres_connection import connect

    with exam.checking("connection", "state", "config", "url", advice=SERVER_ADVICE):
        connection = connect(config.url)
        exam.ok(f"postgres {describe(config.url)} as {connection.info.user}")
    with closing(connection):
        exists = config.exists()
        with exam.checking("store", "state", "config", "table"):
            if exists:
                require_privileges(
                    connection, f'"{config.table}_positions"', ["SELECT", "INSERT", "UPDATE", "DELETE"]
                )
                exam.ok(f"the tables {config.table}_* can be written")
            elif config.ensure_table:
                require_creating(connection, None)
                exam.ok(f"the tables {config.table}_* will be created")
            else:
                exam.blame("state", "config", "ensure_table")
                exam.fail(f"the tables {config.table}_* are missing; set ensure_table: true for one run")
    return _as_it_is(config) if exists else None


@contextmanager
def _as_it_is(config: PostgresStateConfig) -> Iterator[Database]:
    with config.model_copy(update={"ensure_table": False}).open() as database:
        yield database


def _check_positions(pipeline: Pipeline, positions: Positions, exam: CheckReport) -> int:
    with exam.checking("positions", "state"):
        saved, old, new = len(positions.load()), positions.fingerprint(), pipeline.fingerprint
        # A group's positions are its broker's, and what is known of them here is their fingerprint.
        if not saved and not (pipeline.source.shared and old):
            exam.ok("none are saved")
        elif changed := changes(old, new):
            role, *keys = min(key for key in {*old, *new} if old.get(key) != new.get(key)).split(".")
            exam.blame(role, *(keys if keys == ["type"] else ["config", *keys]))
            exam.fail(
                "the pipeline has changed since they were saved; run with --restart to read from the "
                f"beginning, or --allow-changed to go on: {'; '.join(changed)}"
            )
        else:
            exam.ok(
                f"{counted(saved, 'saved position') if saved else 'the group'}: the pipeline is unchanged"
            )
    return 0 if pipeline.replacing else saved


def run_checks(loaded: Config, patience: float = PATIENCE) -> list[Check]:
    """A call that hangs is left behind on its thread."""
    return _Doctor(loaded, patience).run()


class _Part:
    """One examination on its own thread. `result` is `fallback` if that ends or is given up without one."""

    def __init__(
        self, name: Part, base: Keys, work: Callable[[CheckReport], Any], fallback: Any, prefix: str = ""
    ) -> None:
        self.name = name
        self.exam = CheckReport()
        self.result: Future[Any] = Future()
        self.thread = threading.Thread(target=self._run, name=f"doctor {name}", daemon=True)
        self._base = base
        self._work = work
        self._fallback = fallback
        self._prefix = prefix

    def give_up(self, patience: float) -> None:
        self.exam.give_up(format_duration(patience))
        self._settle(self._fallback)

    def checks(self) -> list[Check]:
        return [
            Check(
                self.name,
                self._prefix + found.title,
                found.outcome,
                safe(found.message),
                ["pipeline", "transforms"] if found.title == _TRANSFORMS else [*self._base, *found.keys],
            )
            for found in self.exam.findings
        ]

    def _run(self) -> None:
        with suppress(CheckFailedError), self.exam.checking("connector"):
            self._settle(self._work(self.exam))
        self._settle(self._fallback)

    def _settle(self, result: Any) -> None:
        with suppress(InvalidStateError):
            self.result.set_result(result)


class _Doctor:
    def __init__(self, loaded: Config, patience: float) -> None:
        clock, self._window = chosen_clock(loaded)
        self._pipeline = pipeline = loaded.pipeline(clock)
        self._patience = patience
        self._sampler = Sampler(pipeline.source, _SAMPLED_ROWS, pipeline.transforms, pipeline.other_rows)
        self._source = _Part("source", ("pipeline", "source", "config"), self._check_source, [])
        self._sink = _Part("sink", ("pipeline", "sink", "config"), self._check_sink, None)
        resumes = not loaded.needs_backfill
        self._state = _Part("state", ("pipeline",), lambda exam: check_state(pipeline, exam, resumes), 0)
        self._parts = [self._source, self._sink, self._state]
        if pipeline.dlq:
            # Letters are appended, and have fields of their own rather than the source's.
            check = partial(_check_destination, pipeline.dlq.sink, PlannedRun(list, Opening))
            self._parts.insert(2, _Part("sink", ("pipeline", "dlq", "sink", "config"), check, None, "dlq "))

    def run(self) -> list[Check]:
        parts = self._parts
        self._load_connectors()
        for part in parts:
            part.thread.start()
        working = list(parts)
        while working:
            working[0].thread.join(_GLANCE)
            for part in [part for part in working if part.thread.is_alive()]:
                if part.exam.waited > self._patience:
                    part.give_up(self._patience)
            working = [part for part in working if not part.result.done()]
        self._source.thread.join(_GLANCE)
        if self._source.thread.is_alive():
            self._sampler.interrupt()
            self._source.thread.join(1)
        return [check for part in parts for check in part.checks()]

    def _load_connectors(self) -> None:
        """On a busy machine this is slow, and no fault of a server. A failure comes again as a check."""
        pipeline = self._pipeline
        for config in (pipeline.source, pipeline.sink, *([pipeline.dlq.sink] if pipeline.dlq else [])):
            with suppress(Exception):
                inspection_hook(config, "check_source")
                load(config.implementation)

    def _check_source(self, exam: CheckReport) -> list[Batch]:
        config = self._pipeline.source
        check = inspection_hook(config, "check_source")
        keys: Keys = check(config, exam) if check else ()
        if config.shared and not inspection_hook(config, "preview_config"):
            exam.warn("its rows were not read, as that could take partitions from a live run")
            return []
        with closing(self._sampler):
            with exam.checking("opens", *keys):
                self._sampler.open()
                if not exam.findings:
                    exam.ok(config.describe())
            with exam.checking(_TRANSFORMS):
                self._sampler.derive_schema()
            with exam.checking("first rows", *keys, if_slow="a run will be as slow to start"):
                sample = self._sampler.read()
                self._judge(sample, exam)
        return sample.batches

    def _judge(self, sample: Sample, exam: CheckReport) -> None:
        within = f" in the {self._window}" if self._window else ""
        if sample.bad:
            first = sample.bad[0]
            bad = f"{first.place}: {first.reason} ({counted(len(sample.bad), 'bad record')} among the first)"
            if self._pipeline.dlq:
                exam.warn(f"{bad}; a run sends such records to the dlq")
            else:
                exam.fail(f"{bad}; a run stalls there, so mend the data or how it is read")
        elif sample.rows_read and not sample.rows_kept:
            exam.warn(f"the transforms keep none of the first {counted(sample.rows_read, 'row')}{within}")
        elif sample.rows_read:
            exam.ok(f"read {counted(sample.rows_read, 'row')}{within}")
        else:
            exam.warn(f"there are none{within or ' now'}, so their fields were not checked against the sink")

    def _check_sink(self, exam: CheckReport) -> None:
        pipeline = self._pipeline

        def opening() -> Opening:
            may_create = not exam.await_result(self._state.result)
            return Opening(pipeline.replacing, may_create, pipeline.dlq is not None, pipeline.drift)

        planned = PlannedRun(lambda: exam.await_result(self._source.result), opening)
        _check_destination(pipeline.sink, planned, exam)


def _check_destination(config: SinkConfig, planned: PlannedRun, exam: CheckReport) -> None:
    if check := inspection_hook(config, "check_sink"):
        check(config, exam, planned)
        return
    # Opening a sink may create its destination.
    build_connector(config)
    exam.warn(f"{config.describe()} loads, but offers no way to check it without writing")

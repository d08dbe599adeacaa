"""The doctor's checks of the state store. Opening one would create or migrate it."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.connectors.files.inspection import require_writable
from faucet_tui.connectors.sqlite.connection import Connection
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted
from faucet_tui.data.inspection import Examination
from faucet_tui.state.config import FileStateConfig, PostgresStateConfig
from faucet_tui.state.database import Database
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.positions import Positions
from faucet_tui.state.schema import VERSION

Store = AbstractContextManager[Database]


def check_state(pipeline: Pipeline, exam: Examination, resumes: bool) -> int:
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


def _file_store(config: FileStateConfig, exam: Examination) -> Store | None:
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
            closing(Connection.for_reading(config.database_path)) as original,
            closing(sqlite3.connect(copy.database_path)) as target,
        ):
            try:
                original.attempt(lambda: original.sql.backup(target))
            except FaucetError as error:
                raise FaucetError(f"{error}; restore it, or move it away to start over") from None
        try:
            database = copy.open()
        except FaucetError as error:
            raise FaucetError(str(error).replace(folder, str(config.database_path.parent))) from None
        with database:
            yield database


def _postgres_store(config: PostgresStateConfig, exam: Examination) -> Store | None:
    if config.extra and not config.extra.installed:
        raise FaucetError(f"postgres needs a driver; {config.extra.advice}")
    from faucet_tui.connectors.postgres.inspection import connected, require_creating, require_privileges

    with connected(config.url, exam, "state", "config", "url") as connection:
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


def _check_positions(pipeline: Pipeline, positions: Positions, exam: Examination) -> int:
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

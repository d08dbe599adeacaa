"""The checks that the SQL connectors share.

A connector refuses a whole config at once. To learn which key is at fault, it is shown one at a time.
"""

from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from faucet_tui.connectors.sql.config import SqlSinkConfig, SqlSourceConfig
from faucet_tui.connectors.sql.creating import allow_creating
from faucet_tui.connectors.sql.writes import Fold, Step, WritePlanner
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import suggest
from faucet_tui.data.batch import Batch
from faucet_tui.data.inspection import CheckReport, PlannedRun

Reading = TypeVar("Reading", bound=SqlSourceConfig)
Writing = TypeVar("Writing", bound=SqlSinkConfig)


def query_alone(config: Reading) -> Reading:
    """To sort or split the rows, the database might have to read them all."""
    return config.model_copy(update={"incremental": None, "shard": None})


def check_query(config: Reading, exam: CheckReport, describe: Callable[[Reading], object]) -> None:
    """`describe` tries a config's query, and reads no rows."""
    with exam.checking("query", "query", advice="check the query"):
        describe(query_alone(config))
        exam.ok("the database accepts it")
    if config.incremental:
        with exam.checking("incremental", "incremental", "column"):
            describe(config.model_copy(update={"shard": None}))
            exam.ok(f"the query has the column {config.incremental.column!r}")
    if config.shard:
        with exam.checking("shard", "shard", "key"):
            describe(config)
            exam.ok(f"the query has the column {config.shard.key!r}")


def check_missing_table(config: SqlSinkConfig, exam: CheckReport, planned: PlannedRun, place: str) -> None:
    with exam.checking("table", "table_name"):
        allow_creating(config, planned.opening(), place)
        exam.ok(f"{place} will be created")


def check_write_mode(
    config: Writing, exam: CheckReport, check: Callable[[Writing], object], *, indexed: bool = True
) -> None:
    """`check` refuses a config that the existing table cannot serve. `indexed`: upsert needs an index."""
    if not config.idempotent:
        key = "scope" if config.window else "column_mapping" if config.json_column else "write_mode"
        with exam.checking("write mode", key):
            check(config)
        return
    with exam.checking("key", "key"):
        check(config.model_copy(update={"version_column": None}))
        has = "a unique index on" if indexed and config.write_mode == "upsert" else "the columns"
        exam.ok(f"the table has {has} ({', '.join(config.key)})")
    with exam.checking("version", "version_column"):
        check(config)


class FieldCheck:
    """Holds the source's first rows against the key and the columns."""

    def __init__(self, config: SqlSinkConfig, exam: CheckReport, place: str, fold: Fold) -> None:
        self._config = config
        self._exam = exam
        self._place = place
        self._fold = fold
        self._planner = WritePlanner(config, place, fold)

    def run(
        self,
        batches: list[Batch],
        columns: Mapping[str, bool],
        plan: Callable[[Batch], list[Step]] | None = None,
    ) -> None:
        """`columns` says of each whether it must be given a value. It is empty for a table yet to be made."""
        config, exam = self._config, self._exam
        if not batches:
            return
        with exam.checking("fields", "key" if config.idempotent else "table_name"):
            if not config.json_column and (config.idempotent or not columns):
                self._require_named(
                    [name for batch in batches for rows in batch.tuples() for name in rows.names]
                )
            steps = [step for batch in batches for step in (plan or self._planner.steps)(batch)]
            exam.blame("table_name")
            shapes = list({(step.action, step.names): step for step in steps}.values())
            before = len(exam.findings)
            if columns:
                self._check_unknown(shapes, list(columns))
                self._check_required(shapes, [name for name, required in columns.items() if required])
            if len(exam.findings) == before:
                exam.ok("each has a column" if columns else "the first rows can make its columns")

    def _require_named(self, fields: Collection[str]) -> None:
        config, folded = self._config, set(map(self._fold, fields))
        named: list[tuple[tuple[str | int, ...], str]] = [
            (("key", at), name) for at, name in enumerate(config.key)
        ]
        if config.version_column and config.write_mode == "upsert" and not config.delete_marker:
            named.append((("version_column",), config.version_column))
        for keys, name in named:
            if self._fold(name) not in folded:
                self._exam.blame(*keys)
                raise FaucetError(f"the source has no field {name!r}; {suggest(name, dict.fromkeys(fields))}")

    def _check_unknown(self, steps: list[Step], columns: list[str]) -> None:
        try:
            unknown = {
                step.names[at]: None for step in steps for at in self._planner.unknown_fields(step, columns)
            }
        except FaucetError as error:
            self._exam.fail(str(error))
            return
        if unknown:
            fate = "a run will add it" if self._config.on_unknown_field == "add" else "a run leaves it out"
            self._exam.warn(f"{self._place} has no column {', '.join(map(repr, unknown))}; {fate}")

    def _check_required(self, steps: list[Step], required: list[str]) -> None:
        written = [set(map(self._fold, step.names)) for step in steps if step.action != "delete"]
        lacking = [name for name in required if any(self._fold(name) not in names for names in written)]
        if not lacking:
            return
        words = f"{self._place} needs {', '.join(map(repr, lacking))} (NOT NULL), and records lack that field"
        advice = "add it in the source, or give the column a default"
        if self._config.write_mode == "upsert":
            self._exam.warn(f"{words}, so only rows that exist can be written; {advice}")
        else:
            self._exam.fail(f"{words}; {advice}")

"""What one transaction does to the table."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg

from faucet_tui.connectors.postgres.config import PostgresSinkConfig
from faucet_tui.connectors.postgres.encoding import Load, column_texts, copy_text
from faucet_tui.connectors.postgres.hints import TypeHints
from faucet_tui.connectors.postgres.kinds import declared_for, declared_like
from faucet_tui.connectors.postgres.merging import Merge
from faucet_tui.connectors.postgres.statement import literal
from faucet_tui.connectors.postgres.table import Table
from faucet_tui.connectors.sql.config import ScopeWindow
from faucet_tui.connectors.sql.text import quote, quote_all
from faucet_tui.connectors.sql.writes import Step, WritePlanner
from faucet_tui.core.errors import RecordError
from faucet_tui.state.postgres_connection import Connection, translate

log = logging.getLogger(__name__)

_COPY_LINE = re.compile(r"^COPY .*?, \w+ (\d+)", re.MULTILINE)
RECORD_FAULTS = (
    psycopg.DataError,
    psycopg.IntegrityError,
    psycopg.errors.RaiseException,
    psycopg.errors.ProgramLimitExceeded,  # A value too long for its index, or a row for its page.
    psycopg.errors.WithCheckOptionViolation,
)


class Loading:
    def __init__(
        self,
        config: PostgresSinkConfig,
        table: Table,
        planner: WritePlanner,
        connection: Connection,
        hints: TypeHints,
    ) -> None:
        self._hints = hints
        self._config = config
        self._table = table
        self._planner = planner
        self._connection = connection
        self.columns = table.look(connection)

    @property
    def has_table(self) -> bool:
        return bool(self.columns)

    def types_for(self, loads: Sequence[Load]) -> dict[str, str]:
        """The columns of a new table that has their fields."""
        names = dict.fromkeys(name for load in loads for name in load.step.names)
        if not names:
            raise RecordError(f"cannot create {self._table.place}: the first records have no fields")
        return {name: self._declared(name, loads) for name in names}

    def create(self, types: Mapping[str, str]) -> None:
        self._table.create(self._connection, types)
        self.columns = self._table.look(self._connection)
        self._table.check(self._connection, self.columns)

    def clear(self) -> None:
        """Unlike TRUNCATE, this lets others read the old rows until the new ones are there."""
        window = self._config.window
        inside = self._inside(window, quote(window.column)) if window else "true"
        delete = self._table.delete_statement(self._connection)
        self._connection.execute(f"SET CONSTRAINTS ALL DEFERRED; {delete} WHERE {inside}")

    def apply(self, load: Load) -> None:
        written = self._writable(load)
        text, names = self._encode(written), written.step.names
        try:
            self._send(load.step, names, text)
        except RECORD_FAULTS as error:
            message = str(translate(error, f"{self._table.place} refused a record"))
            line = _COPY_LINE.search(error.diag.context or "")
            row = int(line[1]) - 1 if line else 0
            if column := line and re.match(r", \w+ (.+?): ", line.string[line.end() :]):
                message += f", in column {column[1]!r}"
            known = (line or len(load.step.values) == 1) and row < len(load.step.values)
            raise (load.step.refusal(row, message) if known else RecordError(message)) from error

    def _send(self, step: Step, names: Sequence[str], text: bytes) -> None:
        if not names:
            self._connection.execute(
                f"INSERT INTO {self._table.name} SELECT FROM generate_series(1, {len(step.values)})"
            )
        elif step.action == "insert":
            self._copy(self._table.name, names, text)
        else:
            merge = Merge(self._config, self._table.name, self.columns)
            self._connection.execute(merge.empty_inbox())
            self._copy(merge.inbox, names, text)
            for statement in merge.delete(names) if step.action == "delete" else merge.upsert(names):
                self._connection.execute(statement)

    def _copy(self, table: str, names: Sequence[str], text: bytes) -> None:
        with self._connection.cursor().copy(f"COPY {table} ({quote_all(names)}) FROM STDIN") as copy:
            copy.write(text)

    def _writable(self, load: Load) -> Load:
        """Applies `on_unknown_field`, and leaves out the fields whose column the table computes."""
        step = load.step
        if self._config.on_unknown_field == "add":
            for at in self._planner.unknown_fields(step, list(self.columns)):
                self._add(step.names[at], self._declared(step.names[at], [load]))
        unknown = self._planner.unknown_fields(step, list(self.columns))
        computed = [
            at for at, name in enumerate(step.names) if at not in unknown and self.columns[name].generated
        ]
        for at in computed:
            self._planner.leave_out(step.names[at], "computes the column")
        return load._replace(step=step.without([*unknown, *computed]))

    def _encode(self, load: Load) -> bytes:
        text = copy_text(load, [self.columns[name].kind for name in load.step.names], self._table.place)
        if window := self._config.window:
            self._require_inside(window, load)
        return text

    def _add(self, name: str, declared: str) -> None:
        log.info("adding the column %r to %s", name, self._table.place)
        self._table.add(self._connection, name, declared)
        self.columns = self._table.look(self._connection)

    def _declared(self, name: str, loads: Sequence[Load]) -> str:
        values: list[Any] = []
        for step, origins in loads:
            if name in step.names:
                if origins:
                    return declared_like(self._connection, origins[name])
                values += step.column(step.names.index(name))
        declared = declared_for(values)
        return self._hints.declared(name) if declared == "text" else declared

    def _inside(self, window: ScopeWindow, value: str) -> str:
        start, end = (literal(self._connection, str(bound)) for bound in (window.start, window.end))
        return f"{value} >= {start} AND {value} < {end}"

    def _require_inside(self, window: ScopeWindow, load: Load) -> None:
        """A row outside the window would be added again by every run."""
        step, name = load.step, window.column
        if name not in step.names:
            raise step.refusal(0, f"a record has no {window.column!r}, the column of the scope's window")
        kind = self.columns[name].kind
        texts = column_texts(load, step.names.index(name), kind)
        inside = self._inside(window, f"CAST(given AS {kind.declared})").replace("%", "%%")
        outside = self._connection.execute(
            f"SELECT given FROM unnest(%b::text[]) AS given WHERE ({inside}) IS NOT TRUE LIMIT 1",
            [list(set(texts))],
        ).fetchone()
        if outside:
            raise step.refusal(
                texts.index(outside[0]),
                f"a record's {window.column!r} is {outside[0] or 'null'}, outside the scope "
                f"of {self._table.place}, which runs from {window.start} to {window.end}; "
                "make the source read the same window",
            )

"""What a batch asks of a table under each write mode, and which column takes each field."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from faucet_tui.connectors.sql.config import SqlSinkConfig
from faucet_tui.connectors.sql.text import character_fault
from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import nearest, shorten
from faucet_tui.data.batch import Batch, Rows
from faucet_tui.data.values import cell_text, json_text

log = logging.getLogger(__name__)

Action = Literal["insert", "upsert", "delete"]

Fold = Callable[[str], str]
"""Spells a name so that two which the database takes for one are equal."""

NameFault = Callable[[str], str | None]
"""Says why no column can have a name, in words that go on from "its name ..."."""


class Step(NamedTuple):
    """Consecutive records that one statement writes. Steps run in order, so the last row of a key wins."""

    action: Action
    names: tuple[str, ...]
    values: Sequence[tuple[Any, ...]]

    def column(self, at: int) -> list[Any]:
        return list(map(itemgetter(at), self.values))

    def only(self, fields: Sequence[int]) -> "Step":
        if len(fields) == len(self.names):
            return self
        values = list(zip(*map(self.column, fields), strict=True)) if fields else [()] * len(self.values)
        return Step(self.action, tuple(self.names[at] for at in fields), values)

    def without(self, fields: Sequence[int]) -> "Step":
        return self.only([at for at in range(len(self.names)) if at not in fields])

    def refusal(self, row: int, message: str) -> RecordError:
        record = dict(zip(self.names, self.values[row], strict=True))
        try:
            return RecordError(message, json_text(record))
        except (RecordError, ValueError):
            # What made the table refuse it, such as NaN, may have no JSON either.
            return RecordError(message, json_text({name: ascii(value) for name, value in record.items()}))


def whole_records(batch: Batch, column: str) -> Step:
    """Each record as JSON text, in one column."""
    lines = str(batch.json_lines(), "utf-8").split("\n")[:-1]
    return Step("insert", (column,), [(line,) for line in lines])


class WritePlanner:
    def __init__(
        self, config: SqlSinkConfig, place: str, fold: Fold, name_fault: NameFault = character_fault
    ) -> None:
        self._config = config
        self._place = place
        self._fold = fold
        self._name_fault = lru_cache(maxsize=4096)(name_fault)
        self._warned: set[str] = set()

    def steps(self, batch: Batch) -> list[Step]:
        if column := self._config.json_column:
            return [whole_records(batch, column)]
        return [step for rows in batch.tuples() for step in self.steps_of(rows)]

    def unknown_fields(self, step: Step, columns: Sequence[str]) -> list[int]:
        """The fields with no column, for the caller to add or leave out. Raises if that is the policy."""
        known = set(map(self._fold, columns))
        unknown = [at for at, name in enumerate(step.names) if self._fold(name) not in known]
        policy = self._config.on_unknown_field
        if not unknown or policy == "add":
            return unknown
        names = [step.names[at] for at in unknown]
        if policy == "error" or len(unknown) == len(step.names):
            meant = nearest(names[0], set(columns) - set(step.names))
            hint = f" (did you mean {meant!r}?)" if meant else ""
            ways = "add or warn" if policy == "error" else "add"
            raise step.refusal(
                0,
                f"{self._place} has no column {', '.join(map(repr, names))}{hint}; "
                f"add it, or set on_unknown_field to {ways}",
            )
        for name in names:
            self.leave_out(name, "has no column")
        return unknown

    def leave_out(self, name: str, reason: str) -> None:
        """Say once that a field is not written."""
        if name not in self._warned:
            self._warned.add(name)
            log.warning("%s %s %r, so that field is left out", self._place, reason, name)

    def steps_of(self, rows: Rows) -> Iterator[Step]:
        steps = self._by_mode(rows)
        return map(self._nameable, steps) if any(map(self._name_fault, rows.names)) else steps

    def _nameable(self, step: Step) -> Step:
        """A field that can never have a column is refused, or under `warn` left out."""
        faults = {at: fault for at, name in enumerate(step.names) if (fault := self._name_fault(name))}
        may_leave_out = self._config.on_unknown_field == "warn" and len(faults) < len(step.names)
        for at, fault in faults.items():
            name = step.names[at]
            if not may_leave_out or name in self._config.key:
                message = (
                    f"field {shorten(name, 200)!r} can have no column in {self._place}: its name {fault}"
                )
                raise step.refusal(0, f"{message}; rename or drop it with a transform")
            self.leave_out(name, "can have no column")
        return step.without(list(faults))

    def _by_mode(self, rows: Rows) -> Iterator[Step]:
        config = self._config
        step = Step("insert", rows.names, rows.values)
        fields = self._fields(step)
        if not config.idempotent:
            yield step
            return
        key = [self._key_field(step, fields, name) for name in config.key]
        version = fields.get(self._fold(config.version_column)) if config.version_column else None
        marker = fields.get(self._fold(config.delete_marker.field)) if config.delete_marker else None
        for part in self._by_action(step, marker):
            if part.action == "delete":
                yield part.only(key if version is None else [*key, version])
            elif config.version_column and version is None:
                message = f"a record has no {config.version_column!r}, the version_column of {self._place}"
                raise part.refusal(0, message)
            else:
                yield part.only([at for at in fields.values() if at != marker])

    def _fields(self, step: Step) -> dict[str, int]:
        fields: dict[str, int] = {}
        for at, name in enumerate(step.names):
            first = fields.setdefault(self._fold(name), at)
            if first != at:
                both = f"{step.names[first]!r} and {name!r}"
                raise step.refusal(0, f"the fields {both} name the same column of {self._place}; rename one")
        return fields

    def _key_field(self, step: Step, fields: dict[str, int], name: str) -> int:
        at = fields.get(self._fold(name))
        if at is None:
            raise step.refusal(0, f"a record has no {name!r}, which is in the key of {self._place}")
        column = step.column(at)
        if None in column:
            message = f"a record's {name!r} is null, but it is in the key of {self._place}"
            raise step.refusal(column.index(None), message)
        return at

    def _by_action(self, step: Step, marker: int | None) -> Iterator[Step]:
        config = self._config
        if marker is None or config.delete_marker is None:
            yield step._replace(action="delete" if config.write_mode == "delete" else "upsert")
            return
        marks = set(map(cell_text, config.delete_marker.values))
        for deleted, run in groupby(step.values, lambda row: cell_text(row[marker]) in marks):
            yield Step("delete" if deleted else "upsert", step.names, list(run))

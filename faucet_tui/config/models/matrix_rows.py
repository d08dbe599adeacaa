"""A config's rows: each is one source into one sink."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from faucet_tui.core.blocks import Problem
from faucet_tui.core.text import nearest

Status = Literal["mandatory", "active", "available", "draft", "archived"]

READY: frozenset[Status] = frozenset(("mandatory", "active"))
"""The rows that run without being selected."""

_RESERVED = """
    env file secret matrix pipeline now backfill param partition bookmark job_id window
"""


@dataclass(frozen=True, slots=True)
class MatrixRowInfo:
    id: str
    depends_on: tuple[str, ...]
    tags: tuple[str, ...]
    status: Status
    source_type: str
    sink_type: str
    output: str | None = None
    """The file that it writes or the table that it replaces, spelled canonically."""


def id_problems(ids: Sequence[str], needs: Sequence[Sequence[str]]) -> Iterator[Problem]:
    """What is wrong with the rows' ids and with what each depends on. Keys lead from the top."""
    first = {name: at for at, name in reversed(list(enumerate(ids)))}
    for at, name in enumerate(ids):
        if name in _RESERVED.split():
            yield Problem(("matrix", at, "id"), f"{name!r} is a reserved word; give the row another id")
        elif first[name] != at:
            yield Problem(("matrix", at, "id"), f"an earlier row is named {name!r} too; give each its own id")
        for index, needed in enumerate(needs[at]):
            if needed not in first:
                meant = nearest(needed, [each for each in ids[:200] if each != name])
                hint = f"did you mean {meant!r}?" if meant else f"the rows are {', '.join(ids)}"
                keys = ("matrix", at, "depends_on", index)
                yield Problem(keys, f"there is no row {needed!r}; {hint}", code="unknown-name")
    try:
        TopologicalSorter({name: needs[at] for name, at in first.items()}).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"rows wait for each other in a circle: {' → '.join(circle)}; remove one of the links"
        yield Problem(("matrix", first[circle[0]], "depends_on"), message, code="cycle")


def parked_needs(rows: Sequence[MatrixRowInfo]) -> Iterator[Problem]:
    """Rows that run by default and wait for one that does not."""
    parked = {row.id: row.status for row in rows if row.status not in READY}
    for at, row in enumerate(rows):
        if row.status in READY and (
            needed := next((name for name in row.depends_on if name in parked), None)
        ):
            message = (
                f"the source of {needed!r} is {parked[needed]}, so a run is refused unless it selects both "
                "rows; make it active, or set selection.include_parents to all"
            )
            yield Problem(("matrix", at, "depends_on"), message, "warning", "parked-row")


def clashes(rows: Iterable[MatrixRowInfo]) -> Iterator[tuple[MatrixRowInfo, str]]:
    """Each row that would spoil the output of an earlier one, and why."""
    owners: dict[str, str] = {}
    for row in rows:
        if row.output and (owner := owners.setdefault(row.output, row.id)) != row.id:
            yield row, f"rows {owner!r} and {row.id!r} would both write {row.output}; give each its own"

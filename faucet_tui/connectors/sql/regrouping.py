"""Records with optional fields make many short steps, and each step costs round trips to the server."""

from collections.abc import Callable, Sequence
from typing import Any

from faucet_tui.connectors.sql.exactness import finite_number
from faucet_tui.connectors.sql.ordering import instant
from faucet_tui.connectors.sql.writes import Step
from faucet_tui.data.values import cell_text


def regrouped(steps: list[Step], key: Sequence[str], fold: Callable[[str], str]) -> list[Step]:
    """Fewer steps, in which the records of any one key keep their order."""
    if len(steps) < 2:
        return steps
    groups: list[tuple[Step, list[tuple[Any, ...]]]] = []
    latest_of_shape: dict[tuple[str, frozenset[str]], int] = {}
    latest_of_key: dict[tuple[object, ...], int] = {}
    for step in steps:
        shape = (step.action, frozenset(step.names))
        key_at = [list(map(fold, step.names)).index(fold(name)) for name in key]
        for row in step.values:
            identity = tuple(_identity(row[at]) for at in key_at)
            place = latest_of_shape.get(shape, -1)
            if place < latest_of_key.get(identity, 0):
                place = latest_of_shape[shape] = len(groups)
                groups.append((step, []))
            if key:
                latest_of_key[identity] = place
            first, rows = groups[place]
            same_order = first.names == step.names
            rows.append(row if same_order else tuple(row[step.names.index(name)] for name in first.names))
    return [first._replace(values=rows) for first, rows in groups]


def _identity(value: object) -> object:
    """Spellings that the table may take for one key, such as 1 and "1.0", count as one."""
    if type(value) is int:
        return value
    text = cell_text(value).strip()
    number = finite_number(text)
    return (instant(text) or text.casefold()) if number is None else number

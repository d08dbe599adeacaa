"""Records with optional fields make many short steps, and each step costs round trips to the server."""

from collections.abc import Callable, Sequence
from typing import Any

from faucet_tui.connectors.sql.writes import Step
from faucet_tui.data.values import cell_text


def regrouped(steps: list[Step], key: Sequence[str], fold: Callable[[str], str]) -> list[Step]:
    """Fewer steps, in which the records of any one key keep their order."""
    if len(steps) < 2:
        return steps
    groups: list[tuple[Step, list[tuple[Any, ...]]]] = []
    latest_of_shape: dict[tuple[str, frozenset[str]], int] = {}
    latest_of_key: dict[tuple[str, ...], int] = {}
    for step in steps:
        shape = (step.action, frozenset(step.names))
        key_at = [list(map(fold, step.names)).index(fold(name)) for name in key]
        for row in step.values:
            # Spellings that the table may take for one key, such as 1 and "1", count as one.
            identity = tuple(cell_text(row[at]).casefold() for at in key_at)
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

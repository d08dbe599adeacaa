"""The table's lines: partitions, under a heading for each row where a run has several. Nothing here draws."""

from collections import defaultdict
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from faucet_tui.console.monitor.figures import ORDERS, Key, arrange, matches, natural
from faucet_tui.control.messages import PartitionSnapshot, RowProgress

Entry = RowProgress | PartitionSnapshot

_URGENCY = {"failed": -1, "skipped": 4.5, "queued": 5.5, "stopped": 5.7, "completed": 6}
"""On the scale of the partitions' own, by which a live row ranks."""


class _Group(NamedTuple):
    row: RowProgress
    partitions: list[PartitionSnapshot]


def identity(entry: Entry) -> tuple[str, str | None]:
    """Two rows may each have a partition of one name."""
    return (entry.id, None) if isinstance(entry, RowProgress) else (entry.row, entry.id)


def entries(
    rows: Sequence[RowProgress],
    partitions: Sequence[PartitionSnapshot],
    order: str,
    wanted: str,
    slow: Set[Key],
) -> list[Entry]:
    """A row that matches `wanted` shows all of its partitions. One that does not, those that match."""
    if len(rows) < 2:
        return [*arrange(partitions, order, wanted, slow)]
    by_row = defaultdict(list)
    for partition in partitions:
        by_row[partition.row].append(partition)
    groups = []
    for row in rows:
        whole = matches(row, wanted)
        if (shown := arrange(by_row[row.id], order, "" if whole else wanted, slow)) or whole:
            groups.append(_Group(row, shown))
    groups.sort(key=lambda group: _rank(group, order))
    lines: list[Entry] = []
    for group in groups:
        lines += [group.row, *group.partitions]
    return lines


def _rank(group: _Group, order: str) -> Any:
    row, partitions = group
    if order == "by name":
        return natural(row.id)
    if order != "worst first":
        return (0, ORDERS[order](partitions[0])) if partitions else (1, 0)
    if row.state in _URGENCY:
        return -1 if row.error else _URGENCY[row.state], 0
    return min([(1 if row.error else 5, 0), *map(ORDERS[order], partitions[:1])])

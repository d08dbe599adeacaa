"""Lays one tree over another. Every value keeps the place where it was written."""

from faucet_tui.config.tree import Entry, Map, Node


def merged(below: Map, above: Map) -> Map:
    """Mappings merge. A list, a scalar or a null takes the place of what was there."""
    entries = dict(below.entries)
    for name, (key, value) in above.entries.items():
        entries[name] = Entry(key, _over(entries[name].value, value) if name in entries else value)
    return Map(above.span, entries, below.faulty or above.faulty)


def without(node: Map, *names: str) -> Map:
    return Map(
        node.span, {name: each for name, each in node.entries.items() if name not in names}, node.faulty
    )


def _over(below: Node, above: Node) -> Node:
    return merged(below, above) if isinstance(below, Map) and isinstance(above, Map) else above

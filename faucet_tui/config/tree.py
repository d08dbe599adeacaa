"""A config as a tree in which every key and value knows its file and range.

Each step of loading makes a new tree from the last, so a value keeps its place wherever it is moved.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from faucet_tui.config.diagnostics import Keys, Span
from faucet_tui.config.templates import Template


@dataclass(slots=True)
class Scalar:
    span: Span
    value: str | int | float | Decimal | bool | Template | None
    """A number that a float would round is a Decimal."""
    spelling: str = ""
    """The text before it was read as a number or the like: `1.10`, where the value is 1.1."""
    faulty: bool = False
    """A mistake here has been reported, so what follows from it is not."""


@dataclass(slots=True)
class Items:
    span: Span
    items: list["Node"]


class Entry(NamedTuple):
    key: Span
    value: "Node"


@dataclass(slots=True)
class Map:
    span: Span
    entries: dict[str, Entry]
    faulty: bool = False
    """A key was reported and left out. It may have been meant as one that now seems to be missing."""


Node = Scalar | Items | Map


def child(node: Node | None, key: str | int) -> Node | None:
    if isinstance(node, Map) and isinstance(key, str) and key in node.entries:
        return node.entries[key].value
    if isinstance(node, Items) and isinstance(key, int) and 0 <= key < len(node.items):
        return node.items[key]
    return None


def trail(node: Node, keys: Keys) -> list[Node]:
    """`node` and those below it along `keys`, as far as they are written."""
    nodes = [node]
    for key in keys:
        if (below := child(nodes[-1], key)) is None:
            break
        nodes.append(below)
    return nodes


def find(node: Node, keys: Keys) -> Node | None:
    nodes = trail(node, keys)
    return nodes[-1] if len(nodes) > len(keys) else None


def place(root: Node, keys: Keys) -> Span:
    """What to underline for `keys`: a written scalar, or else the nearest key that is written."""
    nodes = trail(root, keys)
    if len(nodes) > len(keys) and isinstance(nodes[-1], Scalar) and nodes[-1].span.text:
        return nodes[-1].span
    if len(nodes) > 1 and isinstance(nodes[-2], Map):
        return nodes[-2].entries[str(keys[len(nodes) - 2])].key
    if isinstance(nodes[-1], Map) and nodes[-1].entries:
        return next(iter(nodes[-1].entries.values())).key
    return nodes[-1].span


def descend(node: Node) -> Iterator[Node]:
    """`node` and all below it."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        if isinstance(node, Map):
            waiting.extend(entry.value for entry in node.entries.values())
        elif isinstance(node, Items):
            waiting.extend(node.items)


def templates(node: Node) -> list[Template]:
    return [
        each.value for each in descend(node) if isinstance(each, Scalar) and isinstance(each.value, Template)
    ]


def has_long_number(node: Node) -> bool:
    return any(isinstance(each, Scalar) and isinstance(each.value, Decimal) for each in descend(node))


def is_sound(node: Node) -> bool:
    """Whether all of it is as its author meant, as far as is known."""
    return not any(each.faulty for each in descend(node) if not isinstance(each, Items))


def is_null(node: Node | None) -> bool:
    return isinstance(node, Scalar) and node.value is None and not node.faulty


def plain(node: Node) -> Any:
    """Dicts, lists and scalars, with templates left in."""
    if isinstance(node, Map):
        return {key: plain(entry.value) for key, entry in node.entries.items()}
    if isinstance(node, Items):
        return [plain(item) for item in node.items]
    return node.value

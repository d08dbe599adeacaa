"""The text of a Postgres array, such as `{1,NULL,"a b"}`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


@cache
def _tokens(delimiter: str) -> re.Pattern[str]:
    return re.compile(rf'[{{}}]|"(?:[^"\\]|\\.)*"|[^{{}}"{re.escape(delimiter)}]+', re.DOTALL)


def parse_array(text: str, delimiter: str) -> list[Any]:
    """Nested lists of texts and None. Bounds in front, as in `[0:1]=`, are passed over."""
    open_lists: list[list[Any]] = [[]]
    for token in _tokens(delimiter).findall(text, max(0, text.find("{"))):
        if token == "{":
            open_lists.append([])
        elif token == "}" and len(open_lists) > 1:
            open_lists[-2].append(open_lists.pop())
        elif token.startswith('"'):
            open_lists[-1].append(_ESCAPED.sub(r"\1", token[1:-1]))
        else:
            open_lists[-1].append(None if token == "NULL" else token)
    outermost = open_lists[0]
    return outermost[0] if outermost and isinstance(outermost[0], list) else outermost


def items_of(array: list[Any]) -> Iterator[Any]:
    for item in array:
        if isinstance(item, list):
            yield from items_of(item)
        else:
            yield item


def refilled(array: list[Any], items: Iterator[Any]) -> list[Any]:
    """`array` in the same shape, with the next of `items` in each place."""
    return [refilled(item, items) if isinstance(item, list) else next(items) for item in array]


def spell_array(array: list[Any], delimiter: str, spell: Callable[[Any], str], *, nested: bool) -> str:
    """Unless `nested`, a list inside is one item rather than another dimension."""

    def item_text(item: Any) -> str:
        if item is None:
            return "NULL"
        if nested and isinstance(item, list):
            return spell_array(item, delimiter, spell, nested=True)
        return '"' + spell(item).replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + delimiter.join(map(item_text, array)) + "}"

"""Warns of a query that misuses a backfill's bounds. It reads only words, and is silent when unsure."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile
from typing import NamedTuple

from faucet_tui.config.syntax.diagnostics import Span
from faucet_tui.config.syntax.tree import Items, Scalar, child
from faucet_tui.config.validate.components import Part
from faucet_tui.connectors.sql.config import SqlSourceConfig

_WORD = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|(\$\{[^}]*\}|'[^']*'|"[^"]*"|`[^`]*`|\$\d+|\w+|[<>!]=|<>|::|\S)""",
    re.DOTALL,
)
_BOUND = re.compile(r"\$\{(?:backfill\.(start|end)\w*|now\.[^}]*|backfill\.unit)\}")
_CLAUSES = {"and", "or", "where", "on", "having", "when", "then", "between", "select", "from", "not"}
_CLAUSES |= {"order", "group", "limit", "union", "join", "else"}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>", "!=": "!="}
# Nobody writes a longer comparison, and this keeps the search linear.
_REACH = 40


class _Use(NamedTuple):
    bound: str | None
    """`start` or `end`; None for another of the clock's tokens."""
    comparison: str | None
    """As in `column <= bound`."""
    spelling: str
    offset: int


def check_bounds(source: Part) -> None:
    query = child(source.node, "query")
    if not isinstance(source.block, SqlSourceConfig) or not isinstance(query, Scalar):
        return
    params = child(source.node, "params")
    values = params.items if isinstance(params, Items) else []
    named = {f"${at}": str(each.value) for at, each in enumerate(values, 1) if isinstance(each, Scalar)}
    uses = list(_uses(str(query.value), named))

    def warn(use: _Use, code: str, message: str) -> None:
        source.values.findings.add(_place(query, use), (*source.keys, "query"), code, message, "warning")

    if uses and all(use.bound == "start" and use.comparison in (">", ">=") for use in uses):
        message = (
            "the query has a start but no end, so each window also reads the rows of all later ones; "
            "add AND column < ${backfill.end}"
        )
        warn(uses[0], "open-ended-query", message)
    for use in uses:
        if use.bound == "end" and use.comparison in ("<=", "BETWEEN"):
            message = (
                f"{use.comparison} includes the end, which is the next window's start, so both read the "
                "rows on it; write column >= start AND column < end"
            )
            warn(use, "inclusive-end", message)
            break


def reads_table(query: str, table: str) -> bool:
    words = [found[1].lower().strip('"`') for found in _WORD.finditer(query) if found[1]]
    return any(word in ("from", "join") and name == table.lower() for word, name in pairwise(words))


def _uses(query: str, params: dict[str, str]) -> Iterator[_Use]:
    found = [each for each in _WORD.finditer(query) if each[1]]
    words = [each[1].lower() for each in found]
    for at, word in enumerate(found):
        for token in _BOUND.finditer(params.get(word[1], word[1])):
            comparison = _comparison(words[max(0, at - _REACH) : at][::-1], words[at + 1 : at + _REACH])
            if word[1] in params:
                yield _Use(token[1], comparison, word[1], word.start())
            else:
                yield _Use(token[1], comparison, token[0], word.start() + token.start())


def _comparison(before: list[str], after: list[str]) -> str | None:
    """Finds the operator at a bound; `before` runs backwards from it. None for one as in `<= end - 1`."""
    left, right = _term(before), _term(after)
    if any(word == "-" or word.startswith("'-") for word in takewhile(_is_operand, right)):
        return None
    if operator := next((word for word in left if word in _MIRRORED), None):
        return operator
    if operator := next((word for word in right if word in _MIRRORED), None):
        return _MIRRORED[operator]
    clauses = [word for word in before if word in _CLAUSES]
    return "BETWEEN" if clauses[:2] == ["and", "between"] else None


def _term(words: list[str]) -> list[str]:
    return list(takewhile(lambda word: word not in _CLAUSES, words))


def _is_operand(word: str) -> bool:
    return word not in _MIRRORED


def _place(query: Scalar, use: _Use) -> Span:
    """Finds where a use is written, or gives the whole query if it comes from a token."""
    file, start, end = query.span
    written = list(re.compile(re.escape(use.spelling)).finditer(file.text, start, end))
    if len(written) != str(query.value).count(use.spelling):
        return query.span
    return Span(file, *written[str(query.value).count(use.spelling, 0, use.offset)].span())

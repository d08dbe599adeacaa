"""The text of COPY as JSON lines. Most of Postgres's spellings are nearly JSON, so no value is parsed.

The bytes are those that a table of `decoding.spelled` columns gives. Awkward columns go that way.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from faucet_tui.connectors.postgres.decoding import characters, escaped_columns, pc, spelled, unescaped
from faucet_tui.connectors.postgres.kinds import FLOATS, INTEGERS, JSONS, Kind
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.from_arrow import converting
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.data.values import json_text

_CONTROLS = bytes(range(0x20))
_WHOLE_SECONDS = len("2026-01-01 00:00:00+00")
"""No other `timestamptz` has this length."""


class _Cells(NamedTuple):
    """A column's JSON, less the text that goes before and after each value that is not null."""

    texts: Array
    before: str = ""
    after: str = ""


def encode_copy(text: bytes, kinds: Mapping[str, Kind]) -> memoryview:
    """`text` has at least one row."""
    pieces: list[Any] = []
    between = "{"
    for (name, kind), texts in zip(kinds.items(), escaped_columns(text, len(kinds)), strict=True):
        with converting(name):
            cells = _short_cut(texts, kind) or _by_way_of_values(name, texts, kind)
        if cells.texts.null_count and cells.before:
            cells = _Cells(pc.binary_join_element_wise(cells.before, cells.texts, cells.after, ""))
        pieces += [f"{between}{json_text(name)}:{cells.before}", cells.texts]
        between = f"{cells.after},"
    pieces.append(between[:-1] + "}\n")
    lines = pc.binary_join_element_wise(*pieces, "", null_handling="replace", null_replacement="null")
    _, offsets, content = lines.buffers()
    return memoryview(content).cast("B")[: memoryview(offsets).cast("i")[len(lines)]]


def _short_cut(texts: Array, kind: Kind) -> _Cells | None:
    base = kind.base
    if kind.delimiter or base == "bytea":
        return None
    if base in INTEGERS:
        return _Cells(texts)
    if base in FLOATS:
        return _floats(texts)
    if base in JSONS:
        return _documents(texts)
    if base == "bool":
        return _Cells(spelled(texts, kind).cast(pa.string()))
    if base == "timestamptz" and set(pc.min_max(pc.binary_length(texts)).as_py().values()) == {
        _WHOLE_SECONDS
    }:
        return _Cells(pc.binary_replace_slice(texts, 10, 11, "T"), '"', ':00"')
    if base in ("numeric", "uuid", "date", "time", "timestamp", "timestamptz"):
        return _Cells(spelled(texts, kind), '"', '"')
    return _strings(texts)


def _strings(texts: Array) -> _Cells | None:
    """Each of COPY's escapes is JSON's too, but for the vertical tab."""
    content = characters(texts)
    if len(content.translate(None, _CONTROLS)) < len(content) or (b"\\" in content and b"\\v" in content):
        return None
    return _Cells(pc.replace_substring(texts, '"', '\\"') if b'"' in content else texts, '"', '"')


def _floats(texts: Array) -> _Cells | None:
    """Without an exponent, the shortest digits are spelled alike, except that a whole number ends in `.0`."""
    content = characters(texts)
    if any(sign in content for sign in (b"e", b"NaN", b"Infinity")):
        return None
    whole = pc.invert(pc.match_substring(texts, "."))
    return _Cells(pc.binary_join_element_wise(texts, pc.if_else(whole, ".0", ""), ""))


def _documents(texts: Array) -> _Cells | None:
    """The server has checked their syntax, though not that an escape such as \\ud800 is a character."""
    content = characters(texts)
    if b"\\" not in content:
        return _Cells(texts)
    if b"\\ud" in content or b"\\uD" in content:
        return None
    texts = unescaped(texts)
    for line_end, escape in (("\n", b"\\n"), ("\r", b"\\r")):
        if escape in content:
            texts = pc.replace_substring(texts, line_end, " ")
    return _Cells(texts)


def _by_way_of_values(name: str, texts: Array, kind: Kind) -> _Cells:
    lines = TableBatch(pa.table({name: spelled(unescaped(texts), kind)})).json_lines()
    start, end = f"{{{json_text(name)}:".encode(), b"}\n"
    return _Cells(pa.array(bytes(lines[len(start) : -len(end)]).split(end + start), pa.string()))

"""The text of COPY as JSON lines. Most of Postgres's spellings are nearly JSON, so no value is parsed.

The bytes are those that a table of `decoding.spelled` columns gives. Awkward columns go that way.
"""

from collections.abc import Mapping

import pyarrow as pa

from faucet_tui.connectors.postgres.decoding import characters, escaped_columns, pc, spelled, unescaped
from faucet_tui.connectors.postgres.kinds import FLOATS, INTEGERS, JSONS, Kind
from faucet_tui.data.arrow_to_json import Cells, cells_of, joined
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.from_arrow import converting

_CONTROLS = bytes(range(0x20))
_WHOLE_SECONDS = len("2026-01-01 00:00:00+00")
"""No other `timestamptz` has this length."""


def encode_copy(text: bytes, kinds: Mapping[str, Kind]) -> memoryview:
    """`text` has at least one row."""
    columns = {}
    for (name, kind), texts in zip(kinds.items(), escaped_columns(text, len(kinds)), strict=True):
        with converting(name):
            columns[name] = _short_cut(texts, kind) or cells_of(name, spelled(unescaped(texts), kind))
    return joined(columns)


def _short_cut(texts: Array, kind: Kind) -> Cells | None:
    base = kind.base
    if kind.delimiter or base == "bytea":
        return None
    if base in INTEGERS:
        return Cells(texts)
    if base in FLOATS:
        return _floats(texts)
    if base in JSONS:
        return _documents(texts)
    if base == "bool":
        return Cells(spelled(texts, kind).cast(pa.string()))
    if base == "timestamptz" and set(pc.min_max(pc.binary_length(texts)).as_py().values()) == {
        _WHOLE_SECONDS
    }:
        return Cells(pc.binary_replace_slice(texts, 10, 11, "T"), '"', ':00"')
    if base in ("numeric", "uuid", "date", "time", "timestamp", "timestamptz"):
        return Cells(spelled(texts, kind), '"', '"')
    return _strings(texts)


def _strings(texts: Array) -> Cells | None:
    """Each of COPY's escapes is JSON's too, but for the vertical tab."""
    content = characters(texts)
    if len(content.translate(None, _CONTROLS)) < len(content) or (b"\\" in content and b"\\v" in content):
        return None
    return Cells(pc.replace_substring(texts, '"', '\\"') if b'"' in content else texts, '"', '"')


def _floats(texts: Array) -> Cells | None:
    """Without an exponent, the shortest digits are spelled alike, except that a whole number ends in `.0`."""
    content = characters(texts)
    if any(sign in content for sign in (b"e", b"NaN", b"Infinity")):
        return None
    whole = pc.invert(pc.match_substring(texts, "."))
    return Cells(pc.binary_join_element_wise(texts, pc.if_else(whole, ".0", ""), ""))


def _documents(texts: Array) -> Cells | None:
    """The server has checked their syntax, though not that an escape such as \\ud800 is a character."""
    content = characters(texts)
    if b"\\" not in content:
        return Cells(texts)
    if b"\\ud" in content or b"\\uD" in content:
        return None
    texts = unescaped(texts)
    for line_end, escape in (("\n", b"\\n"), ("\r", b"\\r")):
        if escape in content:
            texts = pc.replace_substring(texts, line_end, " ")
    return Cells(texts)

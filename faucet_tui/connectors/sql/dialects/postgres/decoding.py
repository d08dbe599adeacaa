"""Decodes the text of COPY: into Arrow columns, or straight into JSON lines."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv as arrow_csv

from faucet_tui.connectors.sql.dialects.postgres.types import (
    FLOATS,
    INTEGERS,
    JSONS,
    Kind,
    items_of,
    parse_array,
    refilled,
    to_type,
)
from faucet_tui.data import schema as types
from faucet_tui.data.arrow_schema import to_arrow_type
from faucet_tui.data.arrow_to_json import Cells, cells_of, joined
from faucet_tui.data.arrow_types import Array, plain
from faucet_tui.data.from_arrow import converting, values_of
from faucet_tui.data.values import json_text

pc: Any = pyarrow.compute

# No value holds NUL, so it can stand for a backslash while the other escapes are undone.
_UNESCAPES = (
    ("\\\\", "\0"),
    *zip((r"\n", r"\r", r"\t", r"\b", r"\f", r"\v"), "\n\r\t\b\f\v", strict=True),
    ("\0", "\\"),
)


def escaped_columns(text: bytes, count: int) -> list[Array]:
    """Splits the text into columns, whose values still have COPY's escapes."""
    names = list(map(str, range(count)))
    # Arrow drops a byte order mark at the very start, and refuses text with no line at all.
    lead = b"\n" if not text or text.startswith(BOM_UTF8) else b""
    table = arrow_csv.read_csv(
        pa.BufferReader(lead + text),  # type: ignore[arg-type]
        arrow_csv.ReadOptions(
            use_threads=False, block_size=len(text) + 2, column_names=names, skip_rows=len(lead)
        ),
        arrow_csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[r"\N"],
            strings_can_be_null=b"\\" in text,
        ),
    )
    return list(map(plain, table.columns))


def unescaped(texts: Array) -> Array:
    content = characters(texts)
    if b"\\" in content:
        for escape, character in _UNESCAPES:
            if ("\\\\" if escape == "\0" else escape).encode() in content:
                texts = pc.replace_substring(texts, escape, character)
    return texts


def characters(texts: Array) -> bytes:
    return bytes(texts.buffers()[2] or b"")


def spelled(texts: Array, kind: Kind) -> Array:
    """Gives a column the type that JSON has for it. The rest is text, as faucet-stream spells it."""
    return _arrays(texts, kind) if kind.delimiter else _singles(texts, kind.base)


def typed(texts: Array, kind: Kind) -> Array:
    """As `spelled`, but dates and decimals get Arrow's types, unless one is a value such as infinity."""
    type_ = to_type(kind)
    if isinstance(type_, types.Date | types.Timestamp | types.Numeric):
        wanted = to_arrow_type(type_)
        if pa.types.is_temporal(wanted) or pa.types.is_decimal128(wanted):
            with suppress(pa.ArrowInvalid):
                return texts.cast(wanted)
    return spelled(texts, kind)


def _singles(texts: Array, base: str) -> Array:
    if base in INTEGERS:
        return texts.cast(pa.int64())
    if base in FLOATS:
        return texts.cast(pa.float64())
    if base == "bool":
        return pc.equal(texts, "t")
    if base in JSONS:
        return pa.ExtensionArray.from_storage(pa.json_(), texts)
    if base == "bytea":
        return pa.array([text and bytes.fromhex(text[2:]) for text in texts.to_pylist()], pa.binary())
    if base == "time":
        return _padded(texts, len("00:00:00"))
    if base in ("timestamp", "timestamptz"):
        return _timestamps(texts, zoned=base == "timestamptz")
    return texts


def _timestamps(texts: Array, *, zoned: bool) -> Array:
    """Those outside the years 1 to 9999 stay as they are."""
    times = pc.binary_replace_slice(texts, -len("+00"), 2**30, "") if zoned else texts
    times = _padded(times, len("2026-01-01 00:00:00"))
    if zoned:
        times = pc.binary_join_element_wise(pc.binary_replace_slice(times, 10, 11, "T"), "+00:00", "")
    ordinary = pc.and_not(pc.equal(pc.find_substring(texts, "-"), 4), pc.ends_with(texts, "BC"))
    return times if pc.all(ordinary).as_py() else pc.if_else(ordinary, times, texts)


def _padded(times: Array, whole: int) -> Array:
    """With 0, 3 or 6 digits after the seconds."""
    lengths = pc.binary_length(times)
    if (pc.max(lengths).as_py() or 0) <= whole:
        return times
    millis, micros = (pc.ascii_rpad(times, whole + 1 + digits, "0") for digits in (3, 6))
    padded = pc.if_else(pc.greater(lengths, whole + 4), micros, millis)
    return pc.if_else(pc.greater(lengths, whole), padded, times)


def _arrays(texts: Array, kind: Kind) -> Array:
    content = characters(texts)
    if any(sign in content for sign in (b'"', b"{{", b"]=")):
        return _intricate_arrays(texts.to_pylist(), kind)
    lists = pc.split_pattern(
        pc.binary_replace_slice(pc.utf8_slice_codeunits(texts, 1), -1, 2**30, ""), kind.delimiter
    )
    lists = pc.if_else(pc.equal(texts, "{}"), pa.scalar([], lists.type), lists)
    items = pc.if_else(pc.equal(lists.values, "NULL"), None, lists.values)
    return pa.ListArray.from_arrays(lists.offsets, _singles(items, kind.base), mask=texts.is_null())


def _intricate_arrays(texts: list[str | None], kind: Kind) -> Array:
    arrays = [None if text is None else parse_array(text, kind.delimiter) for text in texts]
    items = _singles(
        pa.array([item for array in arrays for item in items_of(array or [])], pa.string()), kind.base
    )
    if not any(text and text.startswith(("{{", "[")) for text in texts):
        lists: Array = pa.array(arrays, pa.list_(pa.string()))
        return pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
    # A list has no bounds of its own, so an array that does not start at 1 stays text.
    values = iter(values_of(items))
    filled = [array and refilled(array, values) for array in arrays]
    cells = [
        text and json_text(text if text[0] == "[" else array)
        for text, array in zip(texts, filled, strict=True)
    ]
    return pa.ExtensionArray.from_storage(pa.json_(), pa.array(cells, pa.string()))


# JSON lines. Most of Postgres's spellings are nearly JSON, so no value is parsed. The bytes are those that
# a table of `spelled` columns gives, and awkward columns go that way.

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

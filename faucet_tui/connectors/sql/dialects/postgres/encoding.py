"""Encodes values as the text that COPY reads into a table's columns."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

from faucet_tui.connectors.sql.dialects.postgres.batch import CopyColumn, CopyColumns
from faucet_tui.connectors.sql.dialects.postgres.types import JSONS, Kind, parse_array, spell_array
from faucet_tui.connectors.sql.table import TableColumn
from faucet_tui.data import schema as types
from faucet_tui.data.coerce import Values, as_list, coerce, finite_number, is_decorated
from faucet_tui.data.schema import Column, DataType, JsonText, holds
from faucet_tui.data.values import DECODER, CoercionError, cell_text

Texts = Sequence[str | None]

_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_ARRAY_TEXT = re.compile(r"\s*(\{|(\[-?\d+:-?\d+\])+=)")
_GAP = re.compile(r"\s*([{},])\s*")
_MONEY = types.Numeric(19, 2)


def texts_for(values: Mapping[str, Values], field: Column, column: TableColumn) -> Texts:
    """Gives a field's values as the texts that a column reads exactly. Raises CoercionError."""
    kind: Kind = column.detail
    if isinstance(values, CopyColumns) and _passes(values.kinds[field.name], field.type, column):
        return CopyColumn(values, field.name)
    given, have = values[field.name], field.declared_type
    if kind.delimiter:
        texts = _array_texts(as_list(given), have, column.type, kind)
    elif kind.base == "bytea" and not isinstance(have, types.Binary):
        # Text is read as Postgres's own spelling of bytes, such as `\x00ff`.
        nulls = (None, "") if isinstance(have, types.String) else (None,)
        texts = [None if value in nulls else _text(value) for value in as_list(given)]
    else:
        if kind.base == "money":
            _require_cents(as_list(given), have)
        texts = _texts(coerce(given, have, column.type))
    content = "".join(filter(None, texts))  # One search of the whole column spares the work on each value.
    if ("\0" in content or not content.isascii()) and (found := _UNSTORABLE.search(content)):
        row = next(row for row, text in enumerate(texts) if text and found[0] in text)
        raise CoercionError(row, texts[row], f"cannot store {found[0]!r}")
    return texts


def copy_text(columns: Sequence[Texts]) -> bytes:
    """Joins columns into the lines of a COPY. Text that came from one goes back as it is."""
    first = columns[0]
    if isinstance(first, CopyColumn):
        names = [one.name if isinstance(one, CopyColumn) else None for one in columns]
        if names == list(first.columns):
            return first.columns.text
    return "\n".join([*map("\t".join, zip(*map(_escaped, columns), strict=True)), ""]).encode()


def _passes(origin: Kind, have: DataType, column: TableColumn) -> bool:
    """Says whether a column keeps every value that another Postgres spelled, with no look at them."""
    kind, want = column.detail, column.type
    if (origin.base, origin.delimiter) == (kind.base, kind.delimiter):
        return kind.modifier in (origin.modifier, -1) or holds(want, have)
    if isinstance(have, types.Integer | types.Numeric) and isinstance(want, types.Integer | types.Numeric):
        return holds(want, have) and (isinstance(have, types.Integer) or isinstance(want, types.Numeric))
    return want == types.String() or (isinstance(have, types.Numeric) and want == types.Json())


def _texts(coerced: Values) -> Texts:
    if not isinstance(coerced, Sequence) and str(coerced.type).startswith(("int", "uint", "decimal", "bool")):
        coerced = coerced.cast("string")
    values = as_list(coerced)
    kinds = set(map(type, values)) - {NoneType}
    if kinds <= {str, JsonText}:
        return values
    spell = _text if bytes in kinds else str
    return [None if value is None else spell(value) for value in values]


def _text(value: Any) -> str:
    return "\\x" + value.hex() if isinstance(value, bytes) else cell_text(value)


def _array_texts(values: Sequence[Any], have: DataType, want: DataType, kind: Kind) -> Texts:
    """Spells lists as arrays. Text that already spells an array is checked, and goes as it is."""
    literals: dict[int, str] = {}
    lists = list(values)
    for row, value in enumerate(values):
        text = DECODER.decode(str(value)) if type(value) is JsonText and value.startswith('"') else value
        if type(text) is str and _ARRAY_TEXT.match(text):
            # The space of `{1, 2}` is the array's own.
            literals[row], lists[row] = text, parse_array(_GAP.sub(r"\1", text.strip()), kind.delimiter)
    nested = kind.base not in JSONS
    return [
        literals.get(row)
        or (None if items is None else spell_array(items, kind.delimiter, _text, nested=nested))
        for row, items in enumerate(coerce(lists, have, want))
    ]


def _require_cents(values: Sequence[Any], have: DataType) -> None:
    """Checks the plain numbers for a `money` column. The server reads the rest, such as `$1,200.00`."""

    def is_plain(value: Any) -> bool:
        if isinstance(value, str):
            return finite_number(value) is not None or is_decorated(value)
        return isinstance(value, int | float | Decimal)

    coerce([value if is_plain(value) else None for value in values], have, _MONEY)


def _escaped(texts: Texts) -> Sequence[str]:
    content = "".join(filter(None, texts))
    if any(sign in content for sign in "\\\n\r\t"):
        return ["\\N" if text is None else text.translate(_ESCAPES) for text in texts]
    return ["\\N" if text is None else text for text in texts]

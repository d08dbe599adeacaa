"""Arrow's fast JSON parser, used only where it is exact.

Left to infer types, it makes timestamps of text and floats of big integers. So it is told the types.
"""

from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from faucet_tui.data.arrow_types import leaves
from faucet_tui.data.to_arrow import array_of
from faucet_tui.data.values import UNREADABLE, exact_number

# A float keeps any number of up to 15 digits whose exponent has at most two.
_LONG_NUMBER = r"[:,\[][ \t]*-?(?:[0-9.]{16}|[0-9.]+[eE][-+]?[0-9]{3})"


def parse_like(lines: bytes, schema: pa.Schema) -> pa.Table | None:
    """The table of `lines`, or None if they have a field or a type that `schema` lacks."""
    if not schema.names or any(map(pa.types.is_decimal, leaves(pa.struct(list(schema))))):
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(lines),  # type: ignore[arg-type]
            arrow_json.ReadOptions(use_threads=False, block_size=len(lines)),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    floats = [field.name for field in schema if any(map(pa.types.is_floating, leaves(field.type)))]
    if floats and pc.match_substring_regex(pa.scalar(lines), _LONG_NUMBER).as_py():
        return _with_exact(table, floats, lines)
    return table


def _with_exact(table: pa.Table, names: list[str], lines: bytes) -> pa.Table | None:
    """`table` with the columns `names` read again, digit for digit."""
    renamed = {f"field{index}": name for index, name in enumerate(names)}
    try:
        fields = msgspec.defstruct("Fields", [(key, Any, None) for key in renamed], rename=renamed, gc=False)
        rows = msgspec.json.Decoder(fields, float_hook=exact_number).decode_lines(lines)
    except UNREADABLE:
        return None
    for key, name in renamed.items():
        column = array_of(name, [getattr(row, key) for row in rows])
        table = table.set_column(table.schema.get_field_index(name), name, column)
    return table

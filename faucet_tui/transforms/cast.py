from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute

from faucet_tui.data.arrow_types import Array
from faucet_tui.data.batch import Record
from faucet_tui.data.values import field_error
from faucet_tui.transforms.cast_config import CastConfig, Target
from faucet_tui.transforms.cast_values import FLOAT_DIGITS, cast_value
from faucet_tui.transforms.columns import Column, ColumnBatch
from faucet_tui.transforms.step import Step, shown

pc: Any = pyarrow.compute

_ARROW_TYPES = {
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "string": pa.string(),
    "timestamp": pa.string(),
}
_USUAL = {
    "int": r"^-?[0-9]{1,18}$",
    "float": r"^-?[0-9]+(\.[0-9]+)?$",
    "string": "",
    "timestamp": r"^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]Z$",
}
"""Text that Arrow reads just as `cast_value` does."""


class Cast(Step[CastConfig]):
    def __init__(self, config: CastConfig) -> None:
        super().__init__(config)
        self._targets = {
            name: target if isinstance(target, Target) else Target(type=target)
            for name, target in config.fields.items()
        }

    def on_record(self, record: Record) -> list[Record]:
        return [record | {name: self._value(name, record[name]) for name in self._targets if name in record}]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        columns = batch.columns
        cast = {name: self._column(name, columns[name]) for name in self._targets if name in columns}
        return batch.having({**columns, **cast})

    def _value(self, name: str, value: Any) -> Any:
        try:
            return cast_value(value, self._targets[name])
        except ValueError as error:
            if self.config.on_error == "error":
                raise field_error(name, f"{shown(value)} {error}") from None
            return None if self.config.on_error == "null" else value

    def _column(self, name: str, column: Column) -> Column:
        """Arrow casts the usual values, and the others are cast one at a time."""
        target = self._targets[name]
        kind = _ARROW_TYPES[target.type]
        change = partial(self._value, name)
        array = column.array()
        if array is not None and (cast := _usual_values(array, target)) is not None:
            if not cast.null_count:
                return Column(cast)
            unusual = cast.is_null()
            others = Column(array.filter(unusual)).mapped(name, change, kind).array()
            if others is not None and others.type == cast.type:
                return Column(pc.replace_with_mask(cast, unusual, others))
        return column.mapped(name, change, kind)


def _usual_values(array: Array, target: Target) -> Array | None:
    """The values that a kernel casts exactly, with null for each of the others."""
    kind = _ARROW_TYPES[target.type]
    if target.type == "timestamp" and pa.types.is_timestamp(array.type) and array.type.tz:
        return array
    if (pa.types.is_signed_integer(array.type) and target.type in ("int", "string")) or (
        array.type == kind == pa.bool_()
    ):
        return array.cast(kind)
    if array.type == kind == pa.float64():
        return pc.if_else(pc.is_finite(array), array, None)
    if array.type != pa.string() or target.type not in _USUAL or target.format:
        return None
    pointed = target.decimal != "," and target.thousands != "."
    usual = pc.match_substring_regex(array, _USUAL["int" if not pointed else target.type])
    if target.type == "float":
        usual = pc.and_(usual, pc.less_equal(pc.binary_length(array), FLOAT_DIGITS))
    texts = array if pc.all(usual).as_py() else pc.if_else(usual, array, None)
    with suppress(pa.ArrowInvalid):
        if target.type == "timestamp":
            texts.cast(pa.timestamp("s", "UTC"))  # Only to refuse a day that its month lacks.
        return texts.cast(kind)
    return None

"""Implements the `cast` transform, which converts values to another type."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute

from faucet_tui.core.numbers import exact_number
from faucet_tui.core.windows import parse_zone
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.batch import Record
from faucet_tui.data.values import cell_text, field_error
from faucet_tui.transforms.cast_config import CastConfig, Target
from faucet_tui.transforms.columns import Column, ColumnBatch
from faucet_tui.transforms.step import Step, as_json_has_it, shown
from faucet_tui.transforms.time_format import TimeFormat

_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d):(\d\d)(?:\.(\d+))?([Zz]|[-+]\d\d:[0-5]\d)?", re.ASCII
)
_SECONDS = slice(17, 19)
_time_format = cache(TimeFormat)

FLOAT_DIGITS = 15
"""A float keeps any number of this many digits."""

_MOST_DIGITS = 4000
_POINTED = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_FLAGS = dict.fromkeys(("true", "1", "yes", "y"), True) | dict.fromkeys(("false", "0", "no", "n"), False)
_WHOLE = re.compile(r"[-+]?[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?")
_SEPARATED = re.compile(r"[-+]?[.,]?[0-9]+(?:[.,'_\s][0-9]+)*")
_SPACES = str.maketrans("\u00a0\u202f", "  ")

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


def to_timestamp(value: Any, target: Target) -> str | datetime:
    """Raises ValueError with what to say after the value."""
    if isinstance(value, datetime) and value.tzinfo:
        return value
    text = cell_text(value).strip()
    if target.format is None or isinstance(value, datetime):
        return _from_rfc_3339(text, target)
    moment = _time_format(target.format).read(text)
    return _written(_zoned(moment, target), f"{moment.microsecond:06}")


def _from_rfc_3339(text: str, target: Target) -> str:
    found = _RFC_3339.fullmatch(text)
    if not found:
        raise ValueError(
            "is not an RFC 3339 timestamp; say how it is written with format, "
            'as in {type: timestamp, format: "%d/%m/%Y"} for day first or "%m/%d/%Y" for month first'
        )
    day, minute, second, fraction, offset = found.groups("")
    if not offset and not target.timezone:
        raise ValueError(
            "has no offset; say where it is with timezone, as in {type: timestamp, timezone: UTC}"
        )
    try:
        # Python has no leap second, so it is put back afterwards.
        moment = datetime.fromisoformat(
            f"{day}T{minute}:{'59' if second == '60' else second}{offset.upper()}"
        )
    except ValueError as error:
        raise ValueError(f"is not a timestamp: {error}") from None
    written = _written(_zoned(moment, target), fraction)
    return written[: _SECONDS.start] + "60" + written[_SECONDS.stop :] if second == "60" else written


def _zoned(moment: datetime, target: Target) -> datetime:
    if moment.tzinfo or not target.timezone:
        return moment
    zoned = moment.replace(tzinfo=parse_zone(target.timezone))
    if zoned.utcoffset() != zoned.replace(fold=1).utcoffset():
        raise ValueError(
            f"is skipped or repeated when the clocks change in {target.timezone}; it needs an offset"
        )
    return zoned


def _written(moment: datetime, fraction: str) -> str:
    """With the fraction in threes, and UTC as Z."""
    if (moment.utcoffset() or timedelta()) % timedelta(minutes=1):
        # RFC 3339 cannot write the seconds of an offset from before standard time.
        try:
            return _written(moment.astimezone(UTC), fraction)
        except OverflowError:
            raise ValueError("is outside the years 1 to 9999") from None
    text = moment.isoformat(timespec="seconds")
    fraction = fraction.rstrip("0")
    fraction = fraction and "." + fraction + "0" * (-len(fraction) % 3)
    return text[: _SECONDS.stop] + fraction + text[_SECONDS.stop :].replace("+00:00", "Z")


# One value as another type. Each function raises ValueError with what to say after the value.


def cast_value(value: Any, target: Target) -> Any:
    if type(value) is str and len(value) <= FLOAT_DIGITS:
        if target.type == "int" and _WHOLE.fullmatch(value):
            return int(value)
        if target.type == "float" and target.decimal != "," and _POINTED.fullmatch(value):
            return float(value)
    if type(value) is float and target.type == "float" and math.isfinite(value):
        return value
    if value is None:
        raise ValueError("is no value to cast; set on_error: skip to let nulls through")
    if isinstance(value, dict | list):
        raise ValueError(f"is nested, and cannot be cast to {target.type}; flatten or explode it first")
    if value == "" and target.type != "string":
        raise ValueError(f"is empty, which is no {target.type}; set on_error: null to make such values null")
    return _CASTS[target.type](value, target)


def _to_int(value: Any, target: Target) -> int:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str) and not _WHOLE.fullmatch(_digits(value, target)):
        raise ValueError("is not written as a whole number; cast it to float")
    number = _number(value, target)
    if number.adjusted() >= _MOST_DIGITS:
        raise ValueError(f"has more than {_MOST_DIGITS:,} digits; leave it as it is")
    if number != number.to_integral_value():
        raise ValueError("would lose its fraction as an int; cast it to float")
    return int(number)


def _to_float(value: Any, target: Target) -> float:
    number = exact_number(str(_number(value, target)))
    if isinstance(number, Decimal):
        raise ValueError("would lose digits as a float; leave it as it is, or round it in a sql transform")
    return number


def _to_bool(value: Any, target: Target) -> bool:
    flag = _FLAGS.get(cell_text(value).strip().lower())
    if flag is None:
        raise ValueError("is not true or false, 1 or 0, yes or no, y or n")
    return flag


def _to_string(value: Any, target: Target) -> str:
    return cell_text(value)


def _number(value: Any, target: Target) -> Decimal:
    value = as_json_has_it(value)
    if isinstance(value, str):
        return Decimal(_digits(value, target))
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite():
        raise ValueError("is not a finite number")
    return number


def _digits(text: str, target: Target) -> str:
    """A number's text, with a point for its decimal mark and nothing between its thousands."""
    digits = text = text.strip().translate(_SPACES)
    if target.thousands and (grouped := _grouping(target.thousands).match(digits)):
        digits = grouped[0].replace(target.thousands, "") + digits[grouped.end() :]
    stray_point = "." in digits and (target.decimal == "," or target.thousands == ".")
    if target.decimal == ",":
        digits = digits.replace(",", ".")
    if _NUMBER.fullmatch(digits) and not stray_point:
        return digits
    if not _SEPARATED.fullmatch(text):
        raise ValueError("is not a number")
    if target.decimal or target.thousands:
        raise ValueError("is not written as this field's decimal and thousands say; check those keys")
    raise ValueError(
        "could be read in more than one way; say which with decimal or thousands, "
        f'as in {{type: {target.type}, decimal: ","}} or {{type: {target.type}, thousands: ","}}'
    )


@cache
def _grouping(mark: str) -> re.Pattern[str]:
    """Groups of three digits, or of two before the last as in India. So 1,5 is never taken for 15."""
    mark = re.escape(mark)
    return re.compile(
        rf"[-+]?[1-9][0-9]{{0,2}}(?:(?:{mark}[0-9]{{2}})+|(?:{mark}[0-9]{{3}})*){mark}[0-9]{{3}}(?![0-9])"
    )


_CASTS: dict[str, Callable[[Any, Target], Any]] = {
    "int": _to_int,
    "float": _to_float,
    "bool": _to_bool,
    "string": _to_string,
    "timestamp": to_timestamp,
}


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

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from faucet_tui.core.blocks import Block, Problem
from faucet_tui.core.windows import parse_zone
from faucet_tui.transforms.config import TransformConfig
from faucet_tui.transforms.time_format import CODES

CastType = Literal["int", "float", "bool", "string", "timestamp"]

_APPLIES = {
    "format": ("timestamp",),
    "timezone": ("timestamp",),
    "decimal": ("int", "float"),
    "thousands": ("int", "float"),
}
_EXAMPLE = "such as %d/%m/%Y %H:%M"


def _format(text: str) -> str:
    used = [code for code in re.findall("%(.?)", text) if code != "%"]
    codes = set(used)
    if unknown := codes - CODES:
        raise ValueError(f"%{min(unknown)} is not supported; write a format {_EXAMPLE}")
    if not (codes & set("Yy") and ("j" in codes or ("d" in codes and codes & set("mbB")))):
        raise ValueError(f"must give the year, the month and the day, {_EXAMPLE}")
    if ("I" in codes) != ("p" in codes):
        raise ValueError("%I and %p go together; write %H for a 24-hour clock")
    if len(codes) < len(used):
        raise ValueError(f"cannot be used to read a date; name each part once, {_EXAMPLE}")
    return text


def _zone(name: str) -> str:
    parse_zone(name)
    return name


def _word(value: object) -> object:
    """YAML reads a bare `null` as no value."""
    return "null" if value is None else value


class Target(Block):
    """A type, and how the text that is cast to it is written."""

    type: CastType
    """The type to cast to."""

    format: Annotated[str, AfterValidator(_format)] | None = None
    """How a timestamp is written, such as `%d/%m/%Y %H:%M`. Unset: RFC 3339."""

    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    """The zone of a timestamp that has no offset, such as `Europe/Paris`."""

    decimal: Literal[".", ","] | None = None
    """What comes before a number's fraction. Unset: a point."""

    thousands: Literal[",", ".", " ", "'", "_"] | None = None
    """What parts a number's groups of digits. Unset: nothing may."""

    def problems(self) -> Iterator[Problem]:
        for key, types in _APPLIES.items():
            if getattr(self, key) is not None and self.type not in types:
                yield Problem((key,), f"is for {' and '.join(types)}, not {self.type}; remove it")
        if self.thousands and self.thousands == (self.decimal or ("." if self.type == "float" else None)):
            yield Problem(("thousands",), "is the decimal mark as well; set decimal to the other one")


class CastConfig(TransformConfig):
    """Gives some fields another type, exactly or not at all."""

    type_name = "cast"
    implementation = "faucet_tui.transforms.cast:Cast"

    fields: Annotated[dict[str, CastType | Target], Field(examples=[{"id": "int"}])]
    """Each field and its type, alone or as `{type: ..., format: ...}`."""

    on_error: Annotated[Literal["error", "null", "skip"], BeforeValidator(_word)] = "error"
    """What becomes of a value that cannot be cast, or is null: an error, null, or left as it is."""

"""A value that the config declares and the command line gives."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

from faucet_tui.core.blocks import Block, Problem
from faucet_tui.core.numbers import number_in_range

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WANTED = {"int": "a whole number", "float": "a number, with a point for decimals", "bool": "true or false"}


class Param(Block):
    """A value that is given with `--param NAME=VALUE` and used as `${param.NAME}`."""

    type: Literal["string", "int", "float", "bool"] = "string"
    """What the value must be. A token that is a whole value keeps this type."""

    required: bool = False
    """Says that it has no default. Without a default it must be given either way."""

    default: str | int | float | Decimal | bool | None = None
    """The value when none is given."""

    secret: bool = False
    """Keep the value out of all that is shown or stored."""

    description: str | None = None
    """What it is for. It is shown when the value is missing."""

    def problems(self) -> Iterator[Problem]:
        if self.required and self.default is not None:
            yield Problem(("default",), "a required param cannot have one; remove it, or remove required")

    def typed(self, text: str) -> str | int | float | Decimal | bool:
        """Raises ValueError, which says what is wanted and never quotes `text`."""
        word = text.strip().lower()
        if self.type == "string":
            return text
        if self.type == "bool" and word in _FLAGS:
            return _FLAGS[word]
        if self.type == "int" and _INTEGER.fullmatch(word):
            return int(word)
        if self.type == "float" and _NUMBER.fullmatch(word) and (number := number_in_range(word)) is not None:
            return number
        raise ValueError(f"must be {_WANTED[self.type]}")

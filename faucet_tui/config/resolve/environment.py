"""Looks up the variables that tokens read: in `--param-env`, the process's environment, then `.env`."""

import io
import os
from collections import ChainMap
from functools import cached_property
from typing import TYPE_CHECKING

from faucet_tui.config.resolve.choices import NO_CHOICES, Choices
from faucet_tui.config.syntax.parser import read_text
from faucet_tui.core.errors import FaucetError

if TYPE_CHECKING:
    from dotenv.parser import Binding


class Environment:
    """Reads variables for one load, so that an edit to `.env` is seen. It never changes `os.environ`."""

    def __init__(self, choices: Choices = NO_CHOICES) -> None:
        self._file = choices.dotenv
        self._set = ChainMap(dict(choices.variables), os.environ)

    def get(self, name: str) -> str | None:
        return self._set[name] if name in self._set else self._from_file.get(name)

    def value(self, name: str) -> str:
        """Gives a variable's value. Raises FaucetError if it is not set."""
        if (value := self.get(name)) is not None:
            return value
        hint = f"export it, or add it to {self._file}" if self._file else "export it, or drop --no-env-file"
        if bad := next((binding for binding in self._bindings if binding.error), None):
            text = bad.original.string
            line = bad.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            hint = f"line {line} of {self._file} is not NAME=value"
        raise FaucetError(f"the variable {name} is not set; {hint}")

    @cached_property
    def _bindings(self) -> list["Binding"]:
        if self._file is None or not self._file.is_file():
            return []
        from dotenv.parser import parse_stream

        text = read_text(self._file).removeprefix("\ufeff")
        return list(parse_stream(io.StringIO(text, newline=None)))

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        from dotenv.main import resolve_variables

        pairs = [(binding.key, binding.value) for binding in self._bindings if binding.key]
        return dict(resolve_variables(pairs, override=False))

"""The variables that tokens read: the process's own, then those of `.env`."""

import io
import os
from functools import cached_property
from pathlib import Path

from dotenv.main import resolve_variables
from dotenv.parser import Binding, parse_stream

from faucet_tui.config.reading import read_text
from faucet_tui.core.errors import FaucetError


class Environment:
    """Made anew for each load, so an edit to `.env` is seen. It never changes `os.environ`."""

    def __init__(self, file: Path = Path(".env")) -> None:
        self._file = file

    def get(self, name: str) -> str | None:
        return os.environ[name] if name in os.environ else self._from_file.get(name)

    def value(self, name: str) -> str:
        """Raises FaucetError if it is not set."""
        if (value := self.get(name)) is not None:
            return value
        hint = f"export it, or add it to {self._file}"
        if bad := next((binding for binding in self._bindings if binding.error), None):
            text = bad.original.string
            line = bad.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            hint = f"line {line} of {self._file} is not NAME=value"
        raise FaucetError(f"the variable {name} is not set; {hint}")

    @cached_property
    def _bindings(self) -> list[Binding]:
        text = read_text(self._file).removeprefix("\ufeff") if self._file.is_file() else ""
        return list(parse_stream(io.StringIO(text, newline=None)))

    @cached_property
    def _from_file(self) -> dict[str, str | None]:
        pairs = [(binding.key, binding.value) for binding in self._bindings if binding.key]
        return dict(resolve_variables(pairs, override=False))

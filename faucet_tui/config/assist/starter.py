"""Writes a short, commented config to start from, using the models' examples.

A key that is required, or without which the rest is not valid, is written. Any other key that has an
example is shown as a comment.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import wrap
from typing import Any

from faucet_tui.config.assist import field_info, paths
from faucet_tui.config.assist.places import Place, type_models
from faucet_tui.config.loader import load_config
from faucet_tui.config.models import introspect
from faucet_tui.connectors.registry import Role
from faucet_tui.core.blocks import Mark
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import nearest

_SUBJECT = "orders"
"""What the examples call their data. The sink's are renamed after the file that is found for the source."""

_INDENT = " " * 6
_WIDTH = 68


def choices(role: Role) -> list[tuple[str, str]]:
    """Lists each type, with a line on what it does."""
    return [(name, field_info.summary(model)) for name, model in type_models(role).items()]


def starter(source_type: str, sink_type: str, name: str, folder: Path) -> str:
    """Writes a starter config, whose source reads a suitable file of `folder` if any. Raises FaucetError."""
    source, sink = _Section("source", source_type), _Section("sink", sink_type)
    sink.rename(source.use_file_in(folder))

    def text() -> str:
        head = ["version: 1", f"name: {field_info.spell(name.replace('${', '$${'))}", "", "pipeline:"]
        return "\n".join([*head, *source.lines(), "", *sink.lines(), ""])

    def errors() -> int:
        return len(load_config(Path("faucet.yaml"), text()).errors)

    left = errors()
    for section in (source, sink):
        for key in section.examples:
            if left and key not in section.written:
                section.written.add(key)
                if (now := errors()) >= left:
                    section.written.remove(key)
                left = min(left, now)
    return text()


def check_type(role: Role, name: str) -> None:
    """Raises FaucetError unless there is such a type."""
    if name not in (names := type_models(role)):
        meant = nearest(name, names)
        hint = f"did you mean {meant}?" if meant else f"the {role} types are {', '.join(names)}"
        raise FaucetError(f"there is no {role} type {name!r}; {hint}")


class _Section:
    def __init__(self, role: Role, type_name: str) -> None:
        check_type(role, type_name)
        self._role, self._type = role, type_name
        self._model = type_models(role)[type_name]
        self._place = place = Place(self._model)
        self._subject = _SUBJECT
        self.written = set(place.required)
        self.examples = {
            key: _example(place.below(key))
            for key, field in place.keys.items()
            if field.examples or key in self.written
        }

    def use_file_in(self, folder: Path) -> str:
        """Points the first path at a file with the example's extension. Returns what its data is called."""
        self.examples = self._with_file(self._place, self.examples, folder)
        return self._subject

    def _with_file(self, place: Place, value: Any, folder: Path) -> Any:
        if isinstance(value, dict):
            return {key: self._with_file(place.below(key), item, folder) for key, item in value.items()}
        if not value or not introspect.has_mark(place.annotation, Mark.PATH):
            return value
        scheme, example = paths.split_scheme(value)
        if (file := _file_like(Path(example), folder)) is None:
            return value
        if Path(example).stem == _SUBJECT:
            self._subject = re.sub(r"\W+", "_", file.stem).strip("_").lower() or _SUBJECT
        relative = os.path.relpath(file)
        return scheme + paths.escaped(relative if relative.startswith("../") else f"./{relative}", scheme)

    def rename(self, subject: str) -> None:
        self.examples = _renamed(self.examples, subject)

    def lines(self) -> Iterator[str]:
        yield from _comment(field_info.summary(self._model), "  ")
        yield f"  {self._role}:"
        yield f"    type: {self._type}"
        if self._model.extra and not self._model.extra.installed:
            yield f"    # It needs an extra; {self._model.extra.advice}"
        if self.examples:
            yield "    config:"
        for key in sorted(self.examples, key=lambda key: key not in self.written):
            example = self.examples[key]
            entry = f"{key}:" if example is None else f"{key}: {field_info.spell(example)}"
            yield from _comment(self._place.below(key).meaning, _INDENT)
            yield f"{_INDENT}{'' if key in self.written else '# '}{entry}"


def _example(place: Place) -> Any:
    """Finds an example value. None if the model gives no hint, which leaves the key for the author."""
    if place.field and place.field.examples:
        return place.field.examples[0]
    if place.required:
        return {key: _example(place.below(key)) for key in place.required}
    return next(iter(place.choices), None)


def _file_like(example: Path, folder: Path) -> Path | None:
    files = (folder / name for name in paths.listing(folder) if not name.startswith("."))
    return next((file for file in files if file.suffix.lower() == example.suffix and file.is_file()), None)


def _renamed(value: Any, subject: str) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(item, subject) for key, item in value.items()}
    return value.replace(_SUBJECT, subject) if isinstance(value, str) else value


def _comment(text: str, indent: str) -> list[str]:
    start = f"{indent}# "
    return wrap(text, _WIDTH, initial_indent=start, subsequent_indent=start, break_on_hyphens=False)

"""Describes a model's field from its annotation and its docstring, in a config's words and spellings."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import cache
from itertools import pairwise
from types import ModuleType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from faucet_tui.config.models import introspect
from faucet_tui.config.models.settings import Address
from faucet_tui.core.blocks import Block, Duration, Mark, Size
from faucet_tui.core.durations import format_duration, parse_duration
from faucet_tui.core.sizes import format_size, parse_size
from faucet_tui.core.windows import Window

_NOUNS: dict[Any, str] = {
    bool: "true or false",
    int: "whole number",
    float: "number",
    Decimal: "number",
    str: "text",
    Window: "window",
    ZoneInfo: "time zone",
    Address: "address",
    datetime: "time",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|\.inf|\.nan)\Z)(?:[^\W\d_]|[/$]|\.(?![\d_]))")
_NUMBER_AND_UNIT = re.compile(r"(?:[1-9][0-9]*|0(?=s))[A-Za-z]+")


def notes(annotation: Any) -> Iterator[Any]:
    """Yields all `Annotated` metadata of a value, through unions and `Field`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        yield from notes(arguments[0])
        for note in arguments[1:]:
            yield from note.metadata if isinstance(note, FieldInfo) else [note]
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from notes(argument)


def constraint(annotation: Any, name: str) -> Any:
    """Finds a constraint such as `ge` or `pattern`. None if there is none."""
    found = [getattr(note, name, None) for note in notes(annotation)]
    return next((each for each in reversed(found) if each not in (None, PydanticUndefined)), None)


def written_types(annotation: Any) -> list[Any]:
    """Lists the types that may be written, which a validator may convert to others."""
    return introspect.alternatives(constraint(annotation, "json_schema_input_type") or annotation)


def measure(annotation: Any) -> Literal["duration", "size"] | None:
    found = list(notes(annotation))
    return "duration" if get_args(Duration)[1] in found else "size" if get_args(Size)[1] in found else None


def item_of(annotation: Any) -> Any:
    """Finds the annotation of a list's items or of a free-form mapping's values."""
    return introspect.below(annotation, None, 0)


def holds(annotation: Any, container: type) -> bool:
    return any(get_origin(each) is container for each in introspect.alternatives(annotation))


def noun(annotation: Any) -> str:
    if found := measure(annotation):
        return found
    if introspect.has_mark(annotation, Mark.PATH):
        return "path"
    held = introspect.alternatives(annotation)
    types = held if len(held) == 1 and held[0] in (Window, ZoneInfo, Address, datetime) else None
    return " or ".join(dict.fromkeys(map(_noun, types or written_types(annotation))))


def _noun(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "choice"
    if get_origin(kind) is list:
        return "list"
    return "mapping" if get_origin(kind) is dict or introspect.blocks(kind) else _NOUNS.get(kind, "value")


def written(annotation: Any, value: Any) -> Any:
    """Converts a parsed value to plain data that reads back the same: 25.0 seconds is `25s`."""
    if measure(annotation) == "duration" and isinstance(value, int | float):
        short = format_duration(value)
        return short if parse_duration(short) == value else f"{value:g}s"
    if measure(annotation) == "size" and isinstance(value, int):
        return format_size(value) if parse_size(format_size(value)) == value else value
    if isinstance(value, Block):
        return {"type": tag} if (tag := getattr(value, "type", None)) else None
    return value if isinstance(value, str | int | float | list | dict | None) else str(value)


def default(field: FieldInfo) -> Any:
    """Gives a field's default as it would be written. None if there is nothing to show."""
    if isinstance(field.default_factory, type) and issubclass(field.default_factory, Block):
        tag = introspect.fields(field.default_factory).get("type")
        return {"type": tag.default} if tag else None
    if field.default in (PydanticUndefined, [], {}):
        return None
    return written(introspect.annotation_of(field), field.default)


def spell(value: Any, *, flow: bool = False) -> str:
    """Formats plain data as one line of YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {spell(item, flow=True)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(spell(item, flow=True) for item in value) + "]"
    if isinstance(value, str) and _is_plain(value, flow):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _is_plain(text: str, flow: bool) -> bool:
    starts_well = _PLAIN.match(text) or _NUMBER_AND_UNIT.fullmatch(text)
    special = re.search(r"[,\[\]{}:?]| #| \Z" if flow else r": | #|[ :]\Z", text)
    return bool(starts_well) and not special and text.isprintable()


def limits(annotation: Any) -> str:
    bounds = {
        word: f"{bound:,}" if not measure(annotation) else str(written(annotation, bound) if bound else 0)
        for name, word in _BOUNDS.items()
        if isinstance(bound := constraint(annotation, name), int | float)
    }
    if list(bounds) == ["at least", "at most"]:
        return " to ".join(bounds.values())
    return ", ".join(f"{word} {bound}" for word, bound in bounds.items())


@cache
def words(model: type[Block], key: str) -> tuple[Any, ...]:
    """Lists the fixed values that a key takes, except those that the model knows only to refuse them."""
    types = written_types(introspect.annotation_of(introspect.fields(model)[key]))
    found = [word for each in types if get_origin(each) is Literal for word in get_args(each)]
    return tuple(word for word in found if not _is_unsupported(model, key, word))


def _is_unsupported(model: type[Block], key: str, word: object) -> bool:
    values = {
        name: None if field.default is PydanticUndefined else field.default
        for name, field in introspect.fields(model).items()
    }
    try:
        problems = model.model_construct(None, **{**values, key: word}).problems()
        return any(each.code == "unsupported" and each.keys == (key,) for each in problems)
    except (AttributeError, TypeError):  # Its checks need other keys, so they are not about this one.
        return False


def summary(model: type[Block]) -> str:
    """Gives the first paragraph of a model's docstring."""
    return " ".join((model.__doc__ or "").split("\n\n")[0].split())


@cache
def meanings(model: type[Block]) -> dict[str, str]:
    """Maps each of a model's keys to the docstring under its field.

    Pydantic can collect these as it defines a class, but that took a third of every command's start-up, and
    only help needs them.
    """
    written: dict[str, str] = {}
    for base in reversed(model.__mro__):
        if issubclass(base, Block):
            written |= _docstrings(inspect.getmodule(base)).get(base.__name__, {})
    return {
        field.alias or name: " ".join((field.description or written.get(name, "")).split())
        for name, field in model.model_fields.items()
    }


@cache
def _docstrings(module: ModuleType) -> dict[str, dict[str, str]]:
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):  # Another package's connector may come without its source.
        return {}
    classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    return {node.name: dict(filter(None, map(_documented, pairwise(node.body)))) for node in classes}


def _documented(statements: tuple[ast.stmt, ast.stmt]) -> tuple[str, str] | None:
    match statements:
        case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
            return name, text
    return None

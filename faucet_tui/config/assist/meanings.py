"""The docstring under each field of a model.

Pydantic can collect these as it defines a class, but that took a third of every command's start-up, and
only help needs them.
"""

import ast
import inspect
from functools import cache
from itertools import pairwise
from types import ModuleType

from faucet_tui.core.blocks import Block


@cache
def meanings(model: type[Block]) -> dict[str, str]:
    """By key, as a config writes it."""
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

"""Rewords pydantic's errors in plain language. No value is quoted, except by a model's own validator."""

from typing import Any

from pydantic_core import ErrorDetails

from faucet_tui.config.models import introspect
from faucet_tui.config.syntax.tree import Node, Scalar, is_null, templates
from faucet_tui.core.text import TypoError, counted, nearest

_EXPECTED = {
    kind: words
    for kinds, words in (
        ("string_type", "text"),
        ("string_unicode", "UTF-8 text"),
        ("int_type int_parsing int_from_float int_parsing_size", "a whole number"),
        ("float_type float_parsing finite_number decimal_type decimal_parsing", "a number"),
        ("bool_type bool_parsing", "true or false"),
        ("list_type tuple_type set_type frozen_set_type", "a list, such as [a, b]"),
        ("dict_type model_type model_attributes_type mapping_type", "a mapping of keys to values"),
    )
    for kind in kinds.split()
} | {
    "greater_than": "above {gt}",
    "greater_than_equal": "{ge} or more",
    "less_than": "below {lt}",
    "less_than_equal": "{le} or less",
    "literal_error": "{expected}",
    "enum": "{expected}",
    "union_tag_invalid": "one of {expected_tags}",
    "string_pattern_mismatch": "text that matches {pattern}",
    "string_too_long": "at most {max_length} characters long",
    "too_long": "at most {max_length} items long",
}


def describe(errors: list[ErrorDetails], name: str, node: Node | None, annotation: Any) -> str:
    """Writes one message for a value, which has an error for each type that it might have been."""
    kinds = [error["type"] for error in errors]
    if node is None:
        return f"{name!r} is missing"
    if "extra_forbidden" in kinds:
        return f"unknown key {name!r}"
    if is_null(node):
        return f"{name} has no value"
    if own := next((error for error in errors if error["type"] not in _EXPECTED), None):
        return _validator_message(own, name, node)
    expected = dict.fromkeys(_EXPECTED[error["type"]].format(**_figures(error)) for error in errors)
    return f"{name} must be {' or '.join(expected)}{_hint(errors, node, annotation)}"


def _figures(error: ErrorDetails) -> dict[str, Any]:
    return {
        key: f"{value:,.15g}" if isinstance(value, int | float) else value
        for key, value in error.get("ctx", {}).items()
    }


def _validator_message(error: ErrorDetails, name: str, node: Node) -> str:
    if error["type"] in ("too_short", "string_too_short"):
        least = error["ctx"]["min_length"]
        unit = "item" if error["type"] == "too_short" else "character"
        return f"{name} must not be empty" if least == 1 else f"{name} needs at least {counted(least, unit)}"
    if isinstance(node, Scalar) and any(template.secret for template in templates(node)):
        # A validator may quote a piece of the value, which scrubbing would not recognise.
        return f"the secret given for {name} is not a valid value for it"
    words = error["msg"].removeprefix("Value error, ")
    return f"{name} {words}" if words.startswith("must ") else f"{name}: {words}"


def _hint(errors: list[ErrorDetails], node: Node, annotation: Any) -> str:
    if not isinstance(node, Scalar):
        return ""
    if not isinstance(node.value, str):
        return "; put it in quotes" if errors[0]["type"] == "string_type" else ""
    meant = suggestion(errors, node, annotation)
    if meant == node.value:
        return "; remove the quotes"
    return f"; did you mean {meant!r}?" if meant else ""


def suggestion(errors: list[ErrorDetails], node: Scalar, annotation: Any) -> str | None:
    """Suggests a replacement for a value, if only one is likely."""
    contexts = [error.get("ctx", {}) for error in errors]
    for context in contexts:
        if isinstance(cause := context.get("error"), ValueError):
            return cause.meant if isinstance(cause, TypoError) else None
    if not isinstance(node.value, str):
        return None
    tags = contexts[0].get("expected_tags", "").replace("'", "").split(", ")
    flags = ("true", "false") if errors[0]["type"] == "bool_parsing" else ()
    return nearest(node.value, [*introspect.choices(annotation), *filter(None, tags), *flags])

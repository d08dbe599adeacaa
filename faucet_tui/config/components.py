"""Checks a `{type, config}` pair against the model that its type names."""

from typing import Any, NamedTuple

from faucet_tui.config import upstream
from faucet_tui.config.diagnostics import Keys
from faucet_tui.config.document import Kind
from faucet_tui.config.keys import check_keys
from faucet_tui.config.templates import Template
from faucet_tui.config.tree import Map, Scalar, child, find, templates
from faucet_tui.config.values import Values
from faucet_tui.connectors import registry
from faucet_tui.core.blocks import Block
from faucet_tui.core.errors import explain
from faucet_tui.core.text import nearest
from faucet_tui.state.config import STATE_MODELS


class Part(NamedTuple):
    keys: Keys
    node: Map
    block: Any
    """An instance of the type's model, or None if a value is not valid."""

    @property
    def clock_tokens(self) -> frozenset[str]:
        return frozenset(token for template in templates(self.node) for token in template.clock_tokens)


def check_component(kind: Kind, keys: Keys, values: Values) -> Part | None:
    """None if there is no model or no mapping to check; that has then been reported."""
    component = find(values.root, keys)
    name = child(component, "type")
    if not isinstance(component, Map) or not isinstance(name, Scalar):
        return None
    if not isinstance(name.value, str | Template) or not name.spelling:
        return None
    model = _model(kind, name, (*keys, "type"), values)
    node = child(component, "config") or Map(component.span, {})
    if model is None or not isinstance(node, Map):
        return None
    keys = (*keys, "config")
    checked = check_keys(model, node, keys, values.findings)
    assert isinstance(checked, Map)
    checked.faulty |= component.faulty
    return Part(keys, checked, values.check(model, keys, checked))


def _model(kind: Kind, name: Scalar, keys: Keys, values: Values) -> type[Block] | None:
    written = name.spelling
    try:
        model = STATE_MODELS.get(written) if kind == "state" else registry.config_model(kind, written)
    except Exception as error:  # Another package's connector may fail to import in any way.
        message = f"the {written} {kind} cannot be loaded: {explain(error)}"
        values.findings.add(name.span, keys, "unavailable", message)
        return None
    if model is None and not name.faulty:
        code, message, meant = _no_such_type(kind, written)
        values.findings.add(name.span, keys, code, message, fix=name.span.respelled(written, meant))
    elif model and model.extra and not model.extra.installed:
        message = f"the {written} {kind} needs the extra {model.extra.name!r}; {model.extra.advice}"
        values.findings.add(name.span, keys, "missing-extra", message)
    return model


def _no_such_type(kind: Kind, written: str) -> tuple[str, str, str | None]:
    names = sorted(STATE_MODELS) if kind == "state" else registry.type_names(kind)
    offer = f"the {kind} types are {', '.join(names)}"
    if written in upstream.TYPES[kind]:
        return "unsupported", upstream.lacking(f"the {written} {kind}", offer), None
    meant = nearest(written, names)
    hint = f"did you mean {meant!r}?" if meant else offer
    return "unknown-type", f"unknown {kind} type {written!r}; {hint}", meant

"""Takes a spate config from its text to a tree in our shape, reporting its mistakes in spate's terms."""

from dataclasses import replace
from typing import Any

from faucet_tui.config import shapes
from faucet_tui.config.diagnostics import ConfigFile, Findings, Fix, Keys, Span
from faucet_tui.config.environment import Environment
from faucet_tui.config.keys import check_keys
from faucet_tui.config.parsing import parse
from faucet_tui.config.passwords import register_passwords
from faucet_tui.config.spate.blocks import OneOf
from faucet_tui.config.spate.document import SpateDocument
from faucet_tui.config.spate.interpolation import Interpolated
from faucet_tui.config.spate.translation import translate
from faucet_tui.config.syntax import Unreadable
from faucet_tui.config.tree import Entry, Items, Map, Node, Scalar, is_null
from faucet_tui.config.values import Values, key_name
from faucet_tui.core.blocks import Severity


class Translated(Findings):
    """A spate config as a tree in our shape. What is then found in that tree gets spate's names."""

    def __init__(self, document: SpateDocument, written: Map, findings: Findings) -> None:
        super().__init__()
        self.root = translate(document, written)
        self._findings = findings
        self._written_keys: dict[Span, Keys] = {}
        self._index(written, ())

    def add(
        self,
        span: Span,
        keys: Keys,
        code: str,
        message: str,
        severity: Severity = "error",
        fix: Fix | None = None,
    ) -> None:
        written = self.written_keys(span, keys)
        if message.startswith((f"{key_name(keys)} ", f"{key_name(keys)}:")):
            message = key_name(written) + message.removeprefix(key_name(keys))
        self._findings.add(span, written, code, message, severity, fix)

    def written_keys(self, span: Span, keys: Keys) -> Keys:
        return self._written_keys.get(span, keys)

    def _index(self, node: Node, keys: Keys) -> None:
        if isinstance(node, Scalar):
            self._written_keys[node.span] = keys
        elif isinstance(node, Items):
            for at, item in enumerate(node.items):
                self._index(item, (*keys, at))
        else:
            for name, entry in node.entries.items():
                self._written_keys[entry.key] = (*keys, name)
                self._index(entry.value, (*keys, name))


def check_spate(file: ConfigFile, findings: Findings, environment: Environment) -> Translated | None:
    """None if it has errors, which have then been reported. Raises Unreadable."""
    interpolated = Interpolated(file, findings, environment)
    root = _as_spate_reads(SpateDocument, parse(interpolated, findings), interpolated)
    root = check_keys(SpateDocument, root, (), findings)
    if not isinstance(root, Map):
        raise Unreadable(root.span, "invalid-value", "the config must be a mapping of keys to values")
    values = Values(root, findings)
    document = values.check(SpateDocument, (), root)
    if document is None:
        # A bad value in one section must not hide the conflicts in the others.
        for name, (_, section) in root.entries.items():
            for model in shapes.blocks(shapes.below(SpateDocument, root, name)):
                if isinstance(section, Map):
                    values.check(model, (name,), section)
    return None if document is None or findings.failed else Translated(document, root, findings)


def _as_spate_reads(annotation: Any, node: Node, file: Interpolated) -> Node:
    """Where text is wanted, `1234` is text. A type with nothing under it has its defaults."""
    if isinstance(node, Scalar):
        if file.is_unresolved(node.span):
            # Blank, or the stand-in would be registered as a secret.
            return Scalar(node.span, None, faulty=True)
        register_passwords(node.spelling)
        is_text = node.value is not None and shapes.alternatives(annotation) == [str]
        return replace(node, value=node.spelling) if is_text else node
    if isinstance(node, Items):
        inner = shapes.below(annotation, node, 0)
        return Items(node.span, [_as_spate_reads(inner, item, file) for item in node.items])
    model = shapes.block_for(annotation, node)
    types = model.types if model and issubclass(model, OneOf) else ()
    read = Map(node.span, {}, node.faulty)
    for name, (key, value) in node.entries.items():
        if file.is_unresolved(key):
            read.faulty = True
        elif name in types and is_null(value):
            read.entries[name] = Entry(key, Map(value.span, {}))
        else:
            read.entries[name] = Entry(
                key, _as_spate_reads(shapes.below(annotation, node, name), value, file)
            )
    return read

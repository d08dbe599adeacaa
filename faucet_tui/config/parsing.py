"""YAML or JSON text becomes a tree. It is built from the parser's events, so limits hold as it grows."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError

from faucet_tui.config.diagnostics import ConfigFile, Findings, Keys, Span
from faucet_tui.config.syntax import Unreadable, explain_syntax
from faucet_tui.config.tree import Entry, Items, Map, Node, Scalar
from faucet_tui.core.numbers import number_in_range
from faucet_tui.core.sizes import MIB

MAX_LEVELS = 64
MAX_NODES = 100_000
MAX_EXPANDED_TEXT = 16 * MIB

_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
# Valid text that the C parser refuses: `{url: sqlite:app.db}`, JSON's surrogate pairs, `%YAML 1.2`.
_NEEDS_PURE_PARSER = ("found unexpected ':'", "invalid Unicode character escape", "incompatible YAML")
_CORE_TAG = "tag:yaml.org,2002:"
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99}|0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*)(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


class Measured(NamedTuple):
    """A tree, and what each use of it counts against the limits."""

    node: Node
    nodes: int
    characters: int
    levels: int


Include = Callable[[Scalar, Keys], Measured]
"""Gives the tree of the file that a scalar names."""


def parse(file: ConfigFile, findings: Findings) -> Node:
    """Raises Unreadable if there is no tree to be had. Lesser mistakes go to `findings`."""
    return parse_measured(file, findings, None, ()).node


def parse_measured(file: ConfigFile, findings: Findings, include: Include | None, keys: Keys) -> Measured:
    """The file as the value at `keys`."""

    def compose(*, pure: bool) -> Measured:
        with closing(YAML(typ="safe", pure=pure).parse(file.text)) as stream:
            return _Composer(file, findings, stream, include).document(keys)

    if found := _FORBIDDEN.search(file.text):
        message = f"the character U+{ord(found[0]):04X} is not allowed in a config; delete it"
        raise Unreadable(Span(file, *found.span()), "syntax", message)
    try:
        try:
            return compose(pure=False)
        except MarkedYAMLError as error:
            if not any(words in str(error.problem) for words in _NEEDS_PURE_PARSER):
                raise
        return compose(pure=True)
    except MarkedYAMLError as error:
        raise explain_syntax(file, error) from None
    except (
        ValueError,
        OverflowError,
        AssertionError,
    ):  # The parser's own, for `"\UFFFFFFFF"` or `%YAML 1.9`.
        raise Unreadable(file.line(1), "syntax", "the file has an invalid escape or % directive") from None


def require_within_limits(where: Span, nodes: int, characters: int, levels: int) -> None:
    if levels > MAX_LEVELS:
        excess = f"is nested more than {MAX_LEVELS} levels deep"
    elif nodes > MAX_NODES:
        excess = f"has more than {MAX_NODES:,} keys and values, aliases and files expanded"
    elif characters > MAX_EXPANDED_TEXT:
        excess = f"has more than {MAX_EXPANDED_TEXT // MIB} MiB of text, aliases and files expanded"
    else:
        return
    raise Unreadable(where, "limit", f"the config {excess}; make it smaller")


class _Composer:
    def __init__(
        self, file: ConfigFile, findings: Findings, stream: Iterator[Any], include: Include | None
    ) -> None:
        self._file = file
        self._findings = findings
        self._stream = stream
        self._include = include
        self._anchors: dict[str, Measured] = {}
        self._nodes = self._characters = self._deepest = 0
        self._last_end = 0
        """Of the last value as it is written here, wherever its tree comes from."""

    def document(self, keys: Keys) -> Measured:
        root: Node = Scalar(Span(self._file, 0, 0), None)
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                node = self._node(next(self._stream), keys)
                if not root.span.text:
                    root = node
                elif node.span.text:
                    raise Unreadable(self._span(event), "syntax", "a config is one document; remove this ---")
        return Measured(root, self._nodes, self._characters, max(self._deepest - len(keys), 0))

    def _node(self, event: Any, keys: Keys) -> Node:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, keys)
        nodes, characters, deepest = self._nodes, self._characters, self._deepest
        self._deepest = 0
        node: Node
        if isinstance(event, events.ScalarEvent):
            self._grow(event, 1, len(event.value), len(keys))
            node = self._scalar(event, keys)
        else:
            self._grow(event, 1, 0, len(keys) + 1)
            node = (
                self._map(event, keys)
                if isinstance(event, events.MappingStartEvent)
                else self._items(event, keys)
            )
        self._last_end = node.span.end
        if str(event.tag) == "!include" and self._include:
            node = self._included(self._include, event, node, keys)
        elif event.tag is not None:
            node = self._tagged(node, str(event.tag), keys)
        if event.anchor:
            self._anchors[event.anchor] = Measured(
                node, self._nodes - nodes, self._characters - characters, self._deepest - len(keys)
            )
        self._deepest = max(self._deepest, deepest)
        return node

    def _alias(self, event: Any, keys: Keys) -> Node:
        self._last_end = event.end_mark.index
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            self._grow(event, 1, 0, len(keys))
            message = "no anchor of this name is complete above; if this is text, put it in quotes"
            return self._faulty(self._span(event), keys, "syntax", message)
        return self._use(event, anchored, keys)

    def _included(self, include: Include, event: Any, name: Node, keys: Keys) -> Node:
        if not isinstance(name, Scalar):
            return self._faulty(name.span, keys, "invalid-value", "!include takes the path of one file")
        return name if name.faulty else self._use(event, include(name, keys), keys)

    def _use(self, event: Any, tree: Measured, keys: Keys) -> Node:
        self._grow(event, tree.nodes, tree.characters, len(keys) + tree.levels)
        return tree.node

    def _grow(self, event: Any, nodes: int, characters: int, level: int) -> None:
        self._nodes += nodes
        self._characters += characters
        self._deepest = max(self._deepest, level)
        require_within_limits(self._span(event), self._nodes, self._characters, level)

    def _scalar(self, event: Any, keys: Keys) -> Scalar:
        span, text = self._span(event), event.value
        if not event.style:
            return Scalar(span, _typed(text), text)
        if event.style == '"':
            try:  # JSON writes a character beyond U+FFFF as two escapes.
                text = text.encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeError:
                return self._faulty(span, keys, "syntax", "a \\u escape here is half of a character")
            if "\0" in text:
                return self._faulty(span, keys, "syntax", "text cannot hold the character U+0000")
        return Scalar(span._replace(end=span.start + len(span.text.rstrip())), text, text)

    def _tagged(self, node: Node, tag: str, keys: Keys) -> Node:
        if tag in ("!", _CORE_TAG + "str") and isinstance(node, Scalar):
            return Scalar(node.span, node.spelling, node.spelling, node.faulty)
        if tag in (_CORE_TAG + name for name in ("map", "seq", "int", "float", "bool", "null")):
            return node
        if tag == "!include":
            message = "!include does not work in a config of spate's shape; write the value in place"
            return self._faulty(node.span, keys, "unsupported", message)
        return self._faulty(node.span, keys, "syntax", "unknown tag; text that starts with ! needs quotes")

    def _items(self, start: Any, keys: Keys) -> Items:
        items: list[Node] = []
        while not isinstance(event := next(self._stream), events.SequenceEndEvent):
            items.append(self._node(event, (*keys, len(items))))
        return Items(self._extent(start, event), items)

    def _map(self, start: Any, keys: Keys) -> Map:
        node = Map(self._span(start), {})
        merged: dict[str, Entry] = {}
        while not isinstance(event := next(self._stream), events.MappingEndEvent):
            key = self._node(event, (*keys, "?"))
            name = key.spelling if isinstance(key, Scalar) else "?"
            value = self._node(next(self._stream), (*keys, name))
            if not isinstance(key, Scalar) or key.faulty:
                if not isinstance(key, Scalar):
                    self._findings.add(key.span, keys, "syntax", "a key must be text; put it in quotes")
                node.faulty = True
            elif key.span.text == "<<":
                merged = self._merged(node, Entry(key.span, value), keys) | merged
            elif name in node.entries:
                earlier = node.entries[name].key
                first = earlier.file.position(earlier.start)[0]
                message = f"{name!r} is already set on line {first}; remove one of them"
                self._findings.add(key.span, (*keys, name), "duplicate-key", message)
                # What the second one holds must not seem to be missing.
                node.faulty |= not isinstance(value, Scalar)
                if isinstance(kept := node.entries[name].value, Scalar) and not kept.spelling:
                    node.entries[name] = Entry(node.entries[name].key, value)
            else:
                node.entries[name] = Entry(key.span, value)
        return Map(self._extent(start, event), merged | node.entries, node.faulty)

    def _merged(self, into: Map, merge: Entry, keys: Keys) -> dict[str, Entry]:
        """The entries that `<<` brings in. An earlier mapping wins over a later one."""
        entries: dict[str, Entry] = {}
        for base in reversed(merge.value.items) if isinstance(merge.value, Items) else [merge.value]:
            if isinstance(base, Map):
                entries |= base.entries
                continue
            into.faulty = True
            if not (isinstance(base, Scalar) and base.faulty):
                self._findings.add(merge.key, keys, "syntax", "<< takes a mapping, or a list of mappings")
        return entries

    def _faulty(self, span: Span, keys: Keys, code: str, message: str) -> Scalar:
        self._findings.add(span, keys, code, message)
        return Scalar(span, None, faulty=True)

    def _span(self, event: Any) -> Span:
        return Span(self._file, event.start_mark.index, event.end_mark.index)

    def _extent(self, start: Any, end: Any) -> Span:
        # An indented block's end event lies at the next key, past blank lines and comments.
        index = end.end_mark.index if start.flow_style else self._last_end
        return Span(self._file, start.start_mark.index, max(index, start.start_mark.index + 1))


def _typed(text: str) -> str | int | float | Decimal | bool | None:
    """An unquoted scalar by YAML 1.2, so `no` and `2026-06-01` stay text. So does `007`."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _FLOAT.fullmatch(text) and (number := number_in_range(text)) is not None:
        return number
    return text

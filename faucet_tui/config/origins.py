"""A row's source or sink is put together from several places. Diagnostics name the place of each value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from faucet_tui.config.diagnostics import Findings, Fix, Keys, Span
from faucet_tui.config.tree import Map, Node, descend
from faucet_tui.core.blocks import Severity


class Borrowed(NamedTuple):
    """What is written at `origin`, in use at `inner` of a component."""

    inner: Keys
    origin: Keys
    spans: frozenset[Span]


def borrowed(inner: Keys, origin: Keys, node: Node) -> Borrowed:
    return Borrowed(inner, origin, frozenset(_spans(node)))


def _spans(node: Node) -> Iterator[Span]:
    for each in descend(node):
        yield each.span
        if isinstance(each, Map):
            yield from (entry.key for entry in each.entries.values())


@dataclass(frozen=True, slots=True)
class Assembled:
    """A `{type, config}` pair as it takes effect. `keys` lead to the last place that adds to it."""

    keys: Keys
    node: Node
    borrows: tuple[Borrowed, ...] = ()

    def written_keys(self, span: Span, keys: Keys) -> Keys:
        for inner, origin, spans in self.borrows:
            used = (*self.keys, *inner)
            if span in spans and keys[: len(used)] == used:
                return (*origin, *keys[len(used) :])
        return keys


class Traced(Findings):
    """Passes on what is found in one component, under the keys where each value is written."""

    def __init__(self, findings: Findings, component: Assembled, *, used: bool = True) -> None:
        super().__init__()
        self.known_keys = findings.known_keys
        self._findings = findings
        self._component = component
        self._used = used

    def add(
        self,
        span: Span,
        keys: Keys,
        code: str,
        message: str,
        severity: Severity = "error",
        fix: Fix | None = None,
    ) -> None:
        if self._used:
            self._findings.add(span, self.written_keys(span, keys), code, message, severity, fix)
        elif code in ("unknown-key", "unknown-type", "unsupported", "invalid-value"):
            # What nothing uses cannot stop a run, and a row may yet supply what it lacks.
            self._findings.add(span, self.written_keys(span, keys), code, message, "warning", fix)

    def written_keys(self, span: Span, keys: Keys) -> Keys:
        return self._component.written_keys(span, keys)

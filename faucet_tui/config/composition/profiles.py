"""Lays the chosen one of `profiles` over the config."""

from faucet_tui.config.composition.merging import merged, without
from faucet_tui.config.diagnostics import Findings, Fix, Keys, Span
from faucet_tui.config.document import Document
from faucet_tui.config.keys import check_keys
from faucet_tui.config.syntax import Unreadable
from faucet_tui.config.tree import Map, Node, child, is_null, place
from faucet_tui.core.blocks import Severity

_NOT_IN_A_PROFILE = ("extends", "profiles")


def with_profile(root: Map, chosen: str | None, findings: Findings) -> Map:
    """`root` without its `profiles`. Raises Unreadable if `chosen` is none of them."""
    written = _mapping(child(root, "profiles"), root, "profiles must be a mapping of names to overlays")
    profiles = {name: _overlay(name, written, findings) for name in written.entries}
    if chosen is not None and chosen not in profiles:
        where = place(root, ("profiles",)) if profiles else Span(root.span.file, 0, 0)
        raise Unreadable(where, "unresolved", no_such_profile(chosen, list(profiles)))
    for name in profiles.keys() - {chosen}:
        check_keys(Document, profiles[name], (), _Unchosen(name, findings))
    rest = without(root, "profiles")
    return rest if chosen is None else merged(rest, profiles[chosen])


def no_such_profile(chosen: str, known: list[str]) -> str:
    hint = f"the profiles are {', '.join(known)}" if known else "this config has none"
    return f"there is no profile {chosen!r} (from --profile or FAUCET_PROFILE); {hint}"


def _overlay(name: str, profiles: Map, findings: Findings) -> Map:
    overlay = _mapping(
        child(profiles, name), profiles, f"the profile {name} must be a mapping of keys to values"
    )
    for key in overlay.entries.keys() & _NOT_IN_A_PROFILE:
        message = f"{key!r} has no effect inside a profile; move it to the top level"
        findings.add(overlay.entries[key].key, ("profiles", name, key), "conflict", message, "warning")
    return without(overlay, *_NOT_IN_A_PROFILE)


def _mapping(node: Node | None, parent: Map, message: str) -> Map:
    if node is None or is_null(node):
        return Map(parent.span, {})
    if not isinstance(node, Map):
        raise Unreadable(node.span, "invalid-value", message)
    return node


class _Unchosen(Findings):
    """Passes on a profile's unknown keys as warnings, since they cannot harm this run."""

    def __init__(self, name: str, findings: Findings) -> None:
        super().__init__()
        self._above = ("profiles", name)
        self._findings = findings

    def add(
        self,
        span: Span,
        keys: Keys,
        code: str,
        message: str,
        severity: Severity = "error",
        fix: Fix | None = None,
    ) -> None:
        if code == "unknown-key":
            self._findings.add(span, (*self._above, *keys), code, message, "warning", fix)

    def know(self, key: Span, keys: Keys) -> None:
        self._findings.know(key, (*self._above, *keys))

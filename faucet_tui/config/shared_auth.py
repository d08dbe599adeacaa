"""Puts a block of the top-level `auth` in the place of a connector's `auth: {ref: NAME}`."""

from dataclasses import replace

from faucet_tui.config import upstream
from faucet_tui.config.origins import Assembled, borrowed
from faucet_tui.config.tree import Entry, Map, Node, Scalar, child, find
from faucet_tui.config.values import Values

# What a connector calls the type `static`, by the key that tells.
_STATIC = {"header": "api_key", "username": "basic"}


def with_shared_auth(component: Assembled, values: Values) -> Assembled:
    node, config = component.node, child(component.node, "config")
    auth = child(config, "auth")
    ref = child(auth, "ref")
    if not (isinstance(node, Map) and isinstance(config, Map) and isinstance(auth, Map) and ref):
        return component
    name = ref.spelling if isinstance(ref, Scalar) else ""
    block, borrows = find(values.root, ("auth", name)), component.borrows
    keys = component.written_keys(ref.span, (*component.keys, "config", "auth", "ref"))
    used: Node | None = None
    if len(auth.entries) > 1:
        message = "auth has a ref and other keys, its own or its template's; keep one or the other"
        values.findings.add(ref.span, keys, "conflict", message)
    elif isinstance(block, Map):
        used = _as_connectors_write(name, block, values)
        borrows = (borrowed(("config", "auth"), ("auth", name), block), *borrows)
    elif block is None and not (isinstance(ref, Scalar) and ref.faulty):
        blocks = child(values.root, "auth")
        names = ", ".join(blocks.entries) if isinstance(blocks, Map) else ""
        hint = f"the top-level auth has {names}" if names else "define it under the top-level auth"
        values.findings.add(ref.span, keys, "unknown-name", f"there is no auth {name!r}; {hint}")
    config = _with(config, "auth", used or Scalar(ref.span, None, faulty=True))
    return Assembled(component.keys, _with(node, "config", config), borrows)


def _as_connectors_write(name: str, block: Map, values: Values) -> Map | None:
    kind = child(block, "type")
    if isinstance(kind, Scalar) and kind.value == "oauth2_refresh":
        message = upstream.lacking("the oauth2_refresh auth", "use oauth2 or bearer")
        values.findings.add(kind.span, ("auth", name, "type"), "unsupported", message)
        return None
    if isinstance(kind, Scalar) and kind.value == "static":
        meant = next((tag for key, tag in _STATIC.items() if find(block, ("config", key))), "bearer")
        return _with(block, "type", Scalar(kind.span, meant, meant))
    return block


def _with(node: Map, name: str, value: Node) -> Map:
    return replace(node, entries={**node.entries, name: Entry(node.entries[name].key, value)})

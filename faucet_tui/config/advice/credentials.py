"""Passwords that are written in the config itself."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from faucet_tui.config import shapes
from faucet_tui.config.diagnostics import Findings, Keys
from faucet_tui.config.passwords import url_passwords
from faucet_tui.config.tree import Items, Map, Node, Scalar
from faucet_tui.core import secrets
from faucet_tui.core.blocks import Mark

_TOKEN = re.compile(r"\$\{[^}]*\}")
_PASSWORD_KEY = re.compile(r"(?:^|[._-])password$", re.IGNORECASE)
# In `http://host:8080/a@b` the colon starts a port.
_PORT = re.compile(r"[0-9]{1,5}[/?]")


def check_passwords(root: Node, models: Mapping[Keys, Any], findings: Findings) -> None:
    """`models` has the model of each `config:` map, by its keys."""
    for keys, node, is_secret in _scalars(root, (), Any, models):
        written = _TOKEN.sub("\0", node.span.written.text)
        if is_secret and node.value is not None and node.spelling and "\0" not in written:
            secrets.register(node.spelling)
            remedy = "move it to the environment or .env"
        elif any("\0" not in each and not _PORT.match(each) for each in url_passwords(written)):
            remedy = "move the one in this URL to the environment or .env"
        else:
            continue
        token = "${secret:NAME}" if node.span.written.file is node.span.file else "${NAME}"
        message = f"whoever can read this file can read this credential; {remedy}, and write {token}"
        findings.add(node.span, keys, "plain-password", message, "warning")


def _scalars(
    node: Node, keys: Keys, annotation: Any, models: Mapping[Keys, Any]
) -> Iterator[tuple[Keys, Scalar, bool]]:
    annotation = models.get(keys, annotation)
    if isinstance(node, Items):
        for at, item in enumerate(node.items):
            yield from _scalars(item, (*keys, at), shapes.below(annotation, node, at), models)
    elif isinstance(node, Map):
        for name, entry in node.entries.items():
            yield from _scalars(entry.value, (*keys, name), shapes.below(annotation, node, name), models)
    else:
        yield (
            keys,
            node,
            shapes.has_mark(annotation, Mark.SECRET) or bool(_PASSWORD_KEY.search(str(keys[-1]))),
        )

"""A composed config as one YAML text, with its tokens as they were written."""

import io
from typing import Any

from faucet_tui.config.excerpts import SECRET_KEY
from faucet_tui.config.passwords import mask_passwords
from faucet_tui.config.printing import yaml_printer
from faucet_tui.config.tree import Items, Map, Node
from faucet_tui.core.secrets import MASK, scrub


def as_yaml(root: Node) -> str:
    yaml = yaml_printer("safe")
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(_shown(root), text := io.StringIO())
    return text.getvalue()


def _shown(node: Node, key: str = "") -> Any:
    if isinstance(node, Map):
        return {name: _shown(entry.value, name) for name, entry in node.entries.items()}
    if isinstance(node, Items):
        return [_shown(item) for item in node.items]
    if node.value is None or isinstance(node.value, bool) or node.spelling.startswith("${"):
        return node.value
    # A config with errors may not have registered its secrets, so the key's name has to tell too.
    named_secret = any(found.end() == len(key) for found in SECRET_KEY.finditer(key))
    safe = MASK if named_secret else scrub(mask_passwords(node.spelling))
    return node.value if safe == node.spelling else safe

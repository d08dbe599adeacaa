"""A config as it takes effect: defaults filled in, tokens resolved, secrets masked."""

import io
import json
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from faucet_tui.config import shapes
from faucet_tui.config.passwords import mask_passwords
from faucet_tui.config.templates import Secret, Template
from faucet_tui.config.tree import Node, child, find, plain, templates
from faucet_tui.core.blocks import Block, Duration, Mark, Size
from faucet_tui.core.durations import format_duration, parse_duration
from faucet_tui.core.secrets import MASK, scrub
from faucet_tui.core.sizes import format_size, parse_size

if TYPE_CHECKING:
    from faucet_tui.config.loaded import Loaded


class Setting(NamedTuple):
    value: Any
    """Plain data that is safe to show."""
    default: bool


Settings = dict[str, "Setting | Settings"]


def settings(name: str, document: Block, components: Mapping[str, Any], root: Node) -> Settings:
    """`components` has the model of the source, the sink and the state."""
    found = _of_block(document, root)
    del found["vars"]  # They have been put in where they are used.
    if child(root, "observability") is None:
        del found["observability"]
    found["name"] = Setting(_masked(name), child(root, "name") is None)
    found["pipeline"] = {
        kind: {
            "type": Setting(block.type_name, find(root, ("pipeline", kind)) is None),
            "config": _of_block(block, find(root, ("pipeline", kind, "config"))),
        }
        for kind, block in components.items()
    }
    return found


def flat(found: Settings, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, item in found.items():
        if isinstance(item, Setting):
            text = item.value if isinstance(item.value, str) else json.dumps(item.value, ensure_ascii=False)
            yield prefix + key, text
        else:
            yield from flat(item, f"{prefix}{key}.")


def effective_yaml(loaded: "Loaded") -> str:
    """For showing, with each default marked. Raises FaucetError if the config is not valid."""
    yaml, text = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(_commented(loaded.require().settings), text)
    return text.getvalue()


def _commented(found: Settings) -> CommentedMap:
    mapping = CommentedMap()
    for key, item in found.items():
        if not isinstance(item, Setting):
            mapping[key] = _commented(item)
            continue
        mapping[key] = item.value
        if isinstance(item.value, list | dict):
            mapping[key] = (CommentedSeq if isinstance(item.value, list) else CommentedMap)(item.value)
            mapping[key].fa.set_flow_style()
        if item.default:
            mapping.yaml_add_eol_comment("default", key, column=0)
    return mapping


def _of_block(block: Block, node: Node | None) -> Settings:
    found: Settings = {}
    dumped = block.model_dump(mode="json", by_alias=False)
    for name, field in type(block).model_fields.items():
        key, value, annotation = field.alias or name, getattr(block, name), shapes.annotation_of(field)
        written = child(node, key)
        if value and shapes.has_mark(annotation, Mark.SECRET):
            found[key] = Setting(MASK, written is None)
        elif isinstance(value, Block) and not (written and shapes.is_reshaped(annotation)):
            found[key] = _of_block(value, written)
        elif written is not None and templates(written):
            found[key] = Setting(_masked(plain(written)), default=False)
        else:
            found[key] = Setting(_with_unit(annotation, value) or _masked(dumped[name]), written is None)
    return found


def _with_unit(annotation: Any, value: Any) -> str | None:
    """A duration or a size as a config would write it, never rounded."""
    if isinstance(value, timedelta):
        annotation, value = Duration, value.total_seconds()
    if value is not None and shapes.has_mark(annotation, get_args(Duration)[1]):
        short = format_duration(value)
        return short if parse_duration(short) == value else f"{value:.9f}".rstrip("0").rstrip(".") + "s"
    if value is not None and shapes.has_mark(annotation, get_args(Size)[1]):
        short = format_size(value)
        return short if parse_size(short) == value else f"{value}B"
    return None


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {scrub(key): _masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    if isinstance(value, Template):
        value = str(Template(tuple(MASK if isinstance(part, Secret) else part for part in value.parts)))
    if isinstance(value, str):
        return scrub(mask_passwords(value))
    return value if scrub(str(value)) == str(value) else MASK

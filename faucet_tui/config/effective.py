"""A config as it takes effect: defaults filled in, tokens resolved, secrets masked."""

import io
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import LiteralScalarString

from faucet_tui.config import shapes
from faucet_tui.config.components import Part, RowParts
from faucet_tui.config.document import Dlq, Document, Stages
from faucet_tui.config.passwords import mask_passwords
from faucet_tui.config.printing import as_json, yaml_printer
from faucet_tui.config.templates import Secret, Template
from faucet_tui.config.tree import Node, child, find, has_long_number, plain, templates
from faucet_tui.core.blocks import Block, Duration, Mark, Size
from faucet_tui.core.durations import format_duration, parse_duration
from faucet_tui.core.secrets import MASK, scrub
from faucet_tui.core.sizes import format_size, parse_size
from faucet_tui.core.text import printable
from faucet_tui.state.config import StateConfig

if TYPE_CHECKING:
    from faucet_tui.config.loaded import Loaded


class Setting(NamedTuple):
    value: Any
    """Plain data that is safe to show."""
    default: bool


Settings = dict[str, "Setting | Settings | list[Settings]"]

# What these hold has been put in where it is used.
_SPENT = ("vars", "params", "extends", "profiles", "auth", "matrix")
_IF_WRITTEN = ("observability", "execution", "selection")


def settings(
    name: str, document: Document, parts: RowParts, state: StateConfig, dlq: Dlq | None, root: Node
) -> Settings:
    """One row's, as a config that has no other."""
    hidden = {*_SPENT, *(key for key in _IF_WRITTEN if child(root, key) is None)}
    found = _of_block(document.model_copy(update={"pipeline": Stages(), "matrix": None}), root, hidden)
    found["name"] = Setting(_masked(name), child(root, "name") is None)
    stages: Settings = {"source": _of_part(parts.source), "sink": _of_part(parts.sink)}
    if parts.transforms:
        stages["transforms"] = [_of_part(part) for part in parts.transforms]
    if dlq and parts.dlq and parts.dlq_sink:
        stages["dlq"] = {"sink": _of_part(parts.dlq_sink), **_of_block(dlq, find(root, parts.dlq), {"sink"})}
    unwritten: Settings = {"type": Setting(state.type_name, default=True), "config": _of_block(state, None)}
    stages["state"] = _of_part(parts.state) if parts.state else unwritten
    found["pipeline"] = stages
    return found


def _of_part(part: Part) -> Settings:
    return {"type": Setting(part.block.type_name, default=False), "config": _of_block(part.block, part.node)}


def flat(found: Settings, prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, item in found.items():
        if isinstance(item, Setting):
            text = item.value if isinstance(item.value, str) else as_json(item.value)
            yield prefix + key, text
        elif isinstance(item, list):
            for at, each in enumerate(item):
                yield from flat(each, f"{prefix}{key}[{at}].")
        else:
            yield from flat(item, f"{prefix}{key}.")


def effective_yaml(loaded: "Loaded") -> str:
    """For showing: a document a row, with each default marked. Raises FaucetError if it is not valid."""
    yaml, text = yaml_printer(), io.StringIO()
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    for at, row in enumerate(loaded.rows):
        if loaded.require().document.matrix:
            text.write("---\n" * bool(at) + f"# row {printable(scrub(row.id))}\n")
        yaml.dump(_commented(loaded.row(row.id).require().settings), text)
    return text.getvalue()


def _commented(found: Settings) -> CommentedMap:
    mapping = CommentedMap()
    for key, item in found.items():
        if not isinstance(item, Setting):
            mapping[key] = list(map(_commented, item)) if isinstance(item, list) else _commented(item)
            continue
        mapping[key] = item.value
        if isinstance(item.value, list | dict):
            mapping[key] = (CommentedSeq if isinstance(item.value, list) else CommentedMap)(item.value)
            mapping[key].fa.set_flow_style()
        elif _reads_as_lines(item.value):
            mapping[key] = LiteralScalarString(item.value)
        if item.default:
            mapping.yaml_add_eol_comment("default", key, column=0)
    return mapping


def _reads_as_lines(value: Any) -> bool:
    """A literal block has no escapes, so text with any other control character stays quoted."""
    return isinstance(value, str) and "\n" in value.strip() and value.replace("\n", "").isprintable()


def _of_block(block: Block, node: Node | None, hidden: Collection[str] = ()) -> Settings:
    found: Settings = {}
    dumped = block.model_dump(mode="json", by_alias=False)
    for name, field in type(block).model_fields.items():
        key, value, annotation = field.alias or name, getattr(block, name), shapes.annotation_of(field)
        if key in hidden:
            continue
        written = child(node, key)
        if value and shapes.has_mark(annotation, Mark.SECRET):
            found[key] = Setting(MASK, written is None)
        elif isinstance(value, Block) and not (written and shapes.is_reshaped(annotation)):
            found[key] = _of_block(value, written)
        elif written is not None and (templates(written) or has_long_number(written)):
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

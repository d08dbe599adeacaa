"""Which model, and which of its fields, each place in a config stands for."""

import json
import logging
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from pydantic.fields import FieldInfo

from faucet_tui.config import shapes
from faucet_tui.config.assist import facts
from faucet_tui.config.assist.meanings import meanings
from faucet_tui.config.assist.outline import Branch
from faucet_tui.config.document import Component, Document, Kind
from faucet_tui.config.spate.document import SpateDocument
from faucet_tui.config.spate.recognition import is_spates
from faucet_tui.connectors import registry
from faucet_tui.core.blocks import Block, Mark
from faucet_tui.core.errors import explain
from faucet_tui.state.config import STATE_MODELS

log = logging.getLogger(__name__)


@cache
def type_model(kind: Kind, name: str) -> type[Block] | None:
    try:
        return STATE_MODELS.get(name) if kind == "state" else registry.config_model(kind, name)
    except Exception as error:  # Another package's connector may fail to import in any way.
        log.warning("the %s %s cannot be loaded: %s", name, kind, explain(error))
        return None


def type_names(kind: Kind) -> list[str]:
    return sorted(STATE_MODELS) if kind == "state" else registry.type_names(kind)


def type_models(kind: Kind) -> dict[str, type[Block]]:
    return {name: model for name in type_names(kind) if (model := type_model(kind, name))}


@dataclass(frozen=True, slots=True)
class Place:
    annotation: Any
    tag: str = ""
    """The `type` that is written in the mapping here."""
    key: str | int = ""
    above: "Place | None" = None

    @property
    def model(self) -> type[Block] | None:
        """The model of the mapping here: the only one, or the one that its `type` names."""
        models = shapes.blocks(self.annotation)
        return models[0] if len(models) == 1 else self.types.get(self.tag)

    @property
    def kind(self) -> Kind | None:
        """If a `{type, config}` pair stands here, whose types it has."""
        models = shapes.blocks(self.annotation)
        return models[0].kind if len(models) == 1 and issubclass(models[0], Component) else None

    @property
    def types(self) -> dict[str, type[Block]]:
        """What `type` may be in the mapping here, if it chooses between models."""
        if self.kind:
            return type_models(self.kind)
        models = [model for model in shapes.blocks(self.annotation) if "type" in shapes.fields(model)]
        return {tag: model for model in models for tag in facts.words(model, "type") if len(models) > 1}

    @property
    def keys(self) -> dict[str, FieldInfo]:
        if self.model:
            return shapes.fields(self.model)
        first = next(iter(self.types.values()), None)
        return {"type": shapes.fields(first)["type"]} if first else {}

    @property
    def required(self) -> list[str]:
        """A component needs `config` if that needs anything, and a union needs its `type`."""
        keys = [key for key, field in self.keys.items() if field.is_required()]
        if len(shapes.blocks(self.annotation)) > 1 and "type" in self.keys and "type" not in keys:
            keys.insert(0, "type")
        return [*keys, "config"] if self.kind and self.below("config").required else keys

    @property
    def field(self) -> FieldInfo | None:
        return self.above.keys.get(str(self.key)) if self.above else None

    @property
    def choices(self) -> dict[Any, str]:
        """The fixed values that may be written here, each with what it is, if that is known."""
        if self.above and self.key == "type" and (types := self.above.types):
            return {name: facts.summary(model) for name, model in types.items()}
        if self.above and self.field and self.above.model:
            return dict.fromkeys(facts.words(self.above.model, str(self.key)), "")
        return dict.fromkeys(shapes.choices(self.annotation), "")

    @property
    def facts(self) -> list[str]:
        """Its type, default, range and choices."""
        choices = ", ".join(map(str, self.choices))
        noun = "choice" if choices and self.key == "type" else facts.noun(self.annotation)
        lead = "one of " if len(self.choices) > 1 else "only " if noun == "choice" else ""
        found = [noun.replace("choice", lead + choices)]
        if self.above and self.key in self.above.required:
            found.append("required")
        elif self.field and (default := facts.default(self.field)) is not None:
            found.append(f"default {facts.spell(default)}")
        found += [facts.limits(self.annotation), "secret" if self.secret else ""]
        return [fact for fact in found if fact]

    @property
    def meaning(self) -> str:
        model = self.above and (self.above.model or next(iter(self.above.types.values()), None))
        return meanings(model).get(str(self.key), "") if model and self.field else ""

    @property
    def secret(self) -> bool:
        return any(shapes.has_mark(place.annotation, Mark.SECRET) for place in self.trail())

    @property
    def takes_clock(self) -> bool:
        """Clock tokens work in a source's or a sink's values, and in the vars that those use."""
        trail = self.trail()
        return [place.key for place in trail[1:2]] == ["vars"] or any(
            place.key == "config" and place.above and place.above.kind in ("source", "sink")
            for place in trail
        )

    @property
    def spates(self) -> bool:
        return self.trail()[0].annotation is SpateDocument

    def trail(self) -> "list[Place]":
        """From the root down to this one."""
        trail = [self]
        while above := trail[-1].above:
            trail.append(above)
        return trail[::-1]

    def below(self, key: str | int, tag: str = "") -> "Place":
        annotation: Any
        if self.kind and key == "config":
            model = type_model(self.kind, self.tag) if self.tag in type_names(self.kind) else None
            annotation = model or dict[str, Any]
        elif keys := self.keys:
            annotation = shapes.annotation_of(keys[key]) if isinstance(key, str) and key in keys else Any
        else:
            fits = facts.holds(self.annotation, list if isinstance(key, int) else dict)
            annotation = facts.item_of(self.annotation) if fits else Any
        return Place(annotation, tag, key, self)


def place_of(branch: Branch) -> Place:
    root, *trail = branch.trail()
    place = Place(_root_model(root))
    for each in trail:
        tag = each.children.get("type")
        place = place.below(each.key, tag.value if tag else "")
    return place


def _root_model(root: Branch) -> type[Block]:
    """Told from the outer keys alone, which is quick however long or broken the text is."""
    known = {*shapes.fields(Document), *shapes.fields(SpateDocument)} - {"vars"}
    outer = {
        key: dict.fromkeys(map(str, list(branch.children)[:20]))
        for key, branch in root.children.items()
        if key in known
    }
    return _recognised(json.dumps(outer))


@lru_cache(maxsize=32)
def _recognised(text: str) -> type[Block]:
    return SpateDocument if is_spates(text) else Document

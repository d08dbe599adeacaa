"""The text that a completion inserts, in the style that is around the cursor."""

import json
from dataclasses import dataclass
from typing import Any

from faucet_tui.config.assist import facts
from faucet_tui.config.assist.places import Place

HOLE = "\0"
"""Stands where a value has yet to be typed. The cursor goes to the first."""

_DEEPEST = 12


@dataclass(frozen=True, slots=True)
class Style:
    flow: bool
    json: bool
    newline: str
    indent: str
    """What precedes the keys of the mapping that is being added to."""

    def scalar(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False) if self.json else facts.spell(value, flow=self.flow)

    def key(self, key: str) -> str:
        return json.dumps(key) if self.json else key

    def more(self, place: Place, keys: list[str]) -> str:
        """These keys of `place`, to follow another."""
        between = ", " if self.flow else self.newline + self.indent
        return "".join(f"{between}{self.key(key)}:{self.value(place.below(key))}" for key in keys)

    def value(self, place: Place) -> str:
        """What follows a key's colon: room for its value, with the keys which that needs."""
        needed = place.expected if len(place.trail()) < _DEEPEST else []
        if (place.keys and not place.choices) or facts.holds(place.annotation, dict):
            inner = Style(self.flow, self.json, self.newline, self.indent + "  ")
            keys = inner.more(place, needed)
            if self.flow:
                return f" {{{keys.removeprefix(', ') or HOLE}}}"
            return keys or self.newline + inner.indent + HOLE
        if facts.holds(place.annotation, list):
            return f" [{HOLE}]"
        is_text = str in facts.written_types(place.annotation)
        return f' "{HOLE}"' if self.json and is_text else f" {HOLE}"

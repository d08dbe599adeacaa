"""The user's own keys: keys.yaml, checked against every binding that the console has."""

import importlib
import os
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import Keys as TerminalKeys
from textual.keys import format_key
from textual.screen import Screen

import faucet_tui.console
from faucet_tui.console.actions import ACTIONS, Action
from faucet_tui.console.preferences import keys_file, read_entries
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import nearest

_EVERYWHERE = "app"
_NAMED_KEYS = {"space", *(key.value for key in TerminalKeys if re.fullmatch(r"[\w+]+", key.value))}
_ARRIVES_AS = {"ctrl+i": "tab", "ctrl+m": "enter", "ctrl+h": "backspace", "return": "enter"}
_FIXED = {"tab": "moves the focus", "shift+tab": "moves the focus", "ctrl+c": "copies"}


@dataclass(frozen=True, eq=False)
class Keys:
    remapped: Mapping[str, str] = field(default_factory=dict)
    """By binding id, with commas between an action's keys, as Textual takes them."""
    problems: Sequence[str] = ()

    def of(self, binding: Binding) -> list[str]:
        return self.remapped.get(binding.id or "", binding.key).split(",")

    def hint(self, id: str, default: str = "") -> str:
        """The one key to name in a hint. The console's own actions need no `default`."""
        if id in self.remapped:
            return spelled(self.remapped[id].split(",")[0])
        return default or next(each.key for each in ACTIONS if each.id == id)

    def applied(self, action: Action) -> Action:
        return replace(action, key=self.hint(action.id, action.key))


NO_KEYS = Keys()


def spelled(key: str) -> str:
    """As it is written in keys.yaml: `/` rather than `slash`."""
    return format_key(key) if _types(key) else key


def load_keys() -> Keys:
    """A file with a mistake changes no key: half of a swap would be worse than none."""
    path = keys_file()
    if not os.path.lexists(path):
        return NO_KEYS
    try:
        return Keys(_checked(read_entries(path)))
    except (FaucetError, OSError) as error:
        return Keys(problems=[f"{path} is not used: {explain(error)}"])


def remappable() -> dict[str, list[Binding]]:
    """Each id's bindings, one for each of its default keys."""
    found = {action.id: {action.key: action.binding()} for action in ACTIONS}
    for _, binding in _bindings():
        if binding.id:
            found.setdefault(binding.id, {}).setdefault(binding.key, binding)
    return {id: list(by_key.values()) for id, by_key in found.items()}


def _checked(entries: dict[object, object] | None) -> dict[str, str]:
    if entries is None:
        raise FaucetError("it must be YAML with one action a line, such as app.run: f10")
    known, remapped = remappable(), {}
    for name, value in entries.items():
        if (id := str(name)) not in known:
            meant = nearest(id, known, 0.5)
            raise FaucetError(f"unknown action {id}" + (f" (did you mean {meant}?)" if meant else ""))
        written = value if isinstance(value, list) and value else [value]
        remapped[id] = ",".join(_key(id, each) for each in written)
    keys = Keys(remapped)
    for id, chosen in remapped.items():
        for key in chosen.split(","):
            if clash := _clash(id, key, known[id], keys):
                raise FaucetError(f"{id}: {spelled(key)} {clash}")
    return remapped


def _key(id: str, written: object) -> str:
    if not (isinstance(written, str) and written.strip() and written.isprintable()):
        raise FaucetError(f'{id}: give a key or a list of keys, with punctuation in quotes, such as "#"')
    if len(written) == 1:
        return "comma" if written == "," else next(iter(Binding.make_bindings([(written, "")]))).key
    key = written.lower()
    if key in _ARRIVES_AS:
        raise FaucetError(f"{id}: terminals send {key} as {_ARRIVES_AS[key]}; choose another key")
    if key not in _NAMED_KEYS and not re.fullmatch(r"alt\+[a-z0-9]|ctrl\+space", key):
        meant = nearest(key, _NAMED_KEYS)
        raise FaucetError(f"{id}: unknown key {written}" + (f" (did you mean {meant}?)" if meant else ""))
    return key


def _clash(id: str, key: str, defaults: list[Binding], keys: Keys) -> str | None:
    places = {place for place, binding in _bindings() if binding.id == id}
    while_typing = places & {_EVERYWHERE, "config"} or defaults[0].priority
    if while_typing and _types(key) and not _types(defaults[0].key):
        return "would be typed into the text; choose a key with ctrl or alt, or a function key"
    usual = key in (each.key for each in defaults)
    if key in _FIXED and not usual:
        return f"{_FIXED[key]}; choose another key"
    for place, other in _bindings():
        meet = place in places or _EVERYWHERE in (place, *places)
        # Defaults that overlap do so on purpose.
        if meet and other.id != id and key in keys.of(other) and not (usual and key == other.key):
            if other.id:
                return f"is also the key of {other.id}; give one of them another"
            return f"has a fixed use in {place} ({other.description or other.action}); choose another key"
    return None


def _types(key: str) -> bool:
    return key == "space" or (key not in _NAMED_KEYS and "+" not in key)


@cache
def _bindings() -> list[tuple[str, Binding]]:
    """Each with where it works: everywhere, or in the package of its widget."""
    found = [(_EVERYWHERE, action.binding()) for action in ACTIONS]
    for place, kind in _widgets():
        by_key = {
            binding.key: binding
            for base in reversed(kind.__mro__)
            for binding in Binding.make_bindings(vars(base).get("BINDINGS", ()))
        }
        for binding in by_key.values():
            if binding.id:
                found.append((_EVERYWHERE if binding.id.startswith("app.") else place, binding))
            # The editor gives TextArea's f6 and f7 up to the console.
            elif not issubclass(kind, Screen) and binding.key not in (each.key for each in ACTIONS):
                found.append((place, binding))
    return found


def _widgets() -> Iterator[tuple[str, type[DOMNode]]]:
    """Those that each of the console's packages defines or uses."""
    package = faucet_tui.console
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        place, _, inner = module.name.removeprefix(f"{package.__name__}.").partition(".")
        if not inner:
            continue
        for kind in list(vars(importlib.import_module(module.name)).values()):
            if not (isinstance(kind, type) and issubclass(kind, DOMNode)):
                continue
            # A screen covers the one that opens it, so their keys never meet.
            if kind.__module__ == module.name or not issubclass(kind, Screen):
                yield place, kind

"""Loads the user's key bindings from keys.yaml, and checks them for conflicts with every other binding."""

import importlib
import os
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain

from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import Keys as TerminalKeys
from textual.keys import format_key
from textual.screen import Screen

import faucet_tui.console
from faucet_tui.console.actions import ACTIONS, bindings
from faucet_tui.console.preferences import keys_file, read_entries
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import nearest

_APP_SCOPE = "app"
_NAMED_KEYS = {"space", *(key.value for key in TerminalKeys if re.fullmatch(r"[\w+]+", key.value))}
_TERMINAL_ALIASES = {"ctrl+i": "tab", "ctrl+m": "enter", "ctrl+h": "backspace", "return": "enter"}
_UNBOUND = "unbound"
_LABELS = {"escape": "esc", "pageup": "pgup", "pagedown": "pgdn", "comma": ",", _UNBOUND: "(no key)"}
_RESERVED = {"tab": "moves the focus", "shift+tab": "moves the focus", "ctrl+c": "copies"}


@dataclass(frozen=True, eq=False)
class Keymap:
    remapped: Mapping[str, str] = field(default_factory=dict)
    """Comma-separated keys by binding id, as Textual's `set_keymap` takes them."""
    problems: Sequence[str] = ()

    def of(self, binding: Binding) -> list[str]:
        return self.remapped.get(binding.id or "", binding.key).split(",")

    def bound(self, id: str) -> list[str]:
        return (self.remapped.get(id) or _default_keys(id)).split(",")

    def hint(self, id: str, default: str = "", *, typing: bool = True) -> str:
        """Returns the key to show for a binding's id. A key with no id stands for itself.

        Of several keys, one that also works in a field is preferred, unless the user is not `typing`.
        """
        keys = (self.remapped.get(id) or default or (_default_keys(id) if is_id(id) else id)).split(",")
        return key_label(min(keys, key=_is_printable) if typing else keys[0])


DEFAULT_KEYMAP = Keymap()


def key_label(key: str) -> str:
    """Returns the key as the console, the manual and keys.yaml write it: `/`, `esc`, `ctrl+r`."""
    return _LABELS.get(key) or (format_key(key) if _is_printable(key) else key)


def key_name(label: str) -> str:
    """Returns Textual's name for a key that is written as `key_label` writes it."""
    if len(label) == 1 and label != ",":
        return next(iter(Binding.make_bindings([(label, "")]))).key
    return next((key for key, each in _LABELS.items() if each == label), label)


def is_id(target: str) -> bool:
    return "." in target[1:]


@cache
def _default_keys(id: str) -> str:
    """Finds a binding's keys, in the classes that are loaded if it can: importing the others is slow."""
    loaded = chain((each.binding() for each in ACTIONS), _declared_under(DOMNode))
    return next((each.key for each in loaded if each.id == id), None) or remappable()[id][0].key


def _declared_under(cls: type[DOMNode]) -> Iterator[Binding]:
    yield from (each for each in vars(cls).get("BINDINGS", ()) if isinstance(each, Binding))
    for subclass in cls.__subclasses__():
        yield from _declared_under(subclass)


def load_keys() -> Keymap:
    """Loads keys.yaml. A file with any error changes no key: half of a swap is worse than none."""
    path = keys_file()
    if not os.path.lexists(path):
        return DEFAULT_KEYMAP
    try:
        return Keymap(_parse_keymap(read_entries(path)))
    except (FaucetError, OSError) as error:
        return Keymap(problems=[f"{path} is not used: {explain(error)}"])


def remappable() -> dict[str, list[Binding]]:
    """Returns the bindings of each id, one for each of its default keys."""
    found: dict[str, dict[str, Binding]] = {}
    for _, binding in _bindings():
        if binding.id:
            found.setdefault(binding.id, {}).setdefault(binding.key, binding)
    return {id: list(by_key.values()) for id, by_key in found.items()}


def _parse_keymap(entries: dict[object, object] | None) -> dict[str, str]:
    if entries is None:
        raise FaucetError("it must be YAML with one action a line, such as app.run: f10")
    known, remapped = remappable(), {}
    for name, value in entries.items():
        if (id := str(name)) not in known:
            suggestion = nearest(id, known, 0.5)
            raise FaucetError(
                f"unknown action {id}" + (f" (did you mean {suggestion}?)" if suggestion else "")
            )
        written = value if isinstance(value, list) and value else [value]
        remapped[id] = ",".join(_parse_key(id, each) for each in written)
    keys = Keymap(_displaced(remapped, known) | remapped)
    for id, chosen in remapped.items():
        for key in chosen.split(","):
            if conflict := _conflict(id, key, known[id], keys):
                raise FaucetError(f"{id}: {key_label(key)} {conflict}")
    return dict(keys.remapped)


def _displaced(remapped: dict[str, str], known: dict[str, list[Binding]]) -> dict[str, str]:
    """Takes each character that the user has chosen from the actions that have it only by default.

    So a keys.yaml stays valid when a later version gives one of its characters to a new action.
    """
    lost: dict[str, set[str]] = {}
    for id, chosen in remapped.items():
        taken = set(filter(_is_printable, chosen.split(","))) - {each.key for each in known[id]}
        for _, other in _overlapping(id):
            if other.id and other.key in taken:
                lost.setdefault(other.id, set()).add(other.key)
    return {
        id: ",".join(each.key for each in known[id] if each.key not in keys) or _UNBOUND
        for id, keys in lost.items()
    }


def _scopes(id: str) -> set[str]:
    return {scope for scope, binding in _bindings() if binding.id == id}


def _overlapping(id: str) -> Iterator[tuple[str, Binding]]:
    """Yields the other bindings that can be active together with this one, each with its scope."""
    scopes = _scopes(id)
    for scope, other in _bindings():
        if other.id != id and (scope in scopes or _APP_SCOPE in (scope, *scopes)):
            yield scope, other


def _parse_key(id: str, written: object) -> str:
    if not (isinstance(written, str) and written.strip() and written.isprintable()):
        raise FaucetError(f'{id}: give a key or a list of keys, with punctuation in quotes, such as "#"')
    if len(written) == 1:
        return key_name(written)
    key = key_name(written.lower())
    if key in _TERMINAL_ALIASES:
        raise FaucetError(f"{id}: terminals send {key} as {_TERMINAL_ALIASES[key]}; choose another key")
    if key not in _NAMED_KEYS and not re.fullmatch(
        r"alt\+[a-z0-9]|ctrl\+space|(shift|ctrl)\+f([1-9]|1[0-2])", key
    ):
        suggestion = nearest(key, _NAMED_KEYS)
        raise FaucetError(
            f"{id}: unknown key {written}" + (f" (did you mean {suggestion}?)" if suggestion else "")
        )
    return key


def _conflict(id: str, key: str, defaults: list[Binding], keys: Keymap) -> str | None:
    while_typing = _scopes(id) & {_APP_SCOPE, "config"} or defaults[0].priority
    if while_typing and _is_printable(key) and not any(_is_printable(each.key) for each in defaults):
        return "would be typed into the text; choose a key with ctrl or alt, or a function key"
    is_default = key in (each.key for each in defaults)
    if key in _RESERVED and not is_default:
        return f"{_RESERVED[key]}; choose another key"
    for scope, other in _overlapping(id):
        # Defaults that overlap do so on purpose.
        if key in keys.of(other) and not (is_default and key == other.key):
            if other.id:
                return f"is also the key of {other.id}; give one of them another"
            return f"has a fixed use in {scope} ({other.description or other.action}); choose another key"
    return None


def _is_printable(key: str) -> bool:
    return key == "space" or (key not in _NAMED_KEYS and "+" not in key)


@cache
def _bindings() -> list[tuple[str, Binding]]:
    """Lists every binding with its scope: the whole app, or its widget's package."""
    found = [(_APP_SCOPE, each) for each in Binding.make_bindings(bindings())]
    app_keys = {each.key for _, each in found}
    for scope, cls in _widgets():
        by_key = {
            binding.key: binding
            for base in reversed(cls.__mro__)
            for binding in Binding.make_bindings(vars(base).get("BINDINGS", ()))
        }
        for binding in by_key.values():
            if binding.id:
                found.append((_APP_SCOPE if binding.id.startswith("app.") else scope, binding))
            # The editor gives TextArea's f6 and f7 up to the console.
            elif not issubclass(cls, Screen) and binding.key not in app_keys:
                found.append((scope, binding))
    return found


def _widgets() -> Iterator[tuple[str, type[DOMNode]]]:
    """Yields the widget classes that each of the console's packages defines or imports."""
    package = faucet_tui.console
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        scope, _, inner = module.name.removeprefix(f"{package.__name__}.").partition(".")
        if not inner:
            continue
        for cls in list(vars(importlib.import_module(module.name)).values()):
            if not (isinstance(cls, type) and issubclass(cls, DOMNode)):
                continue
            # A screen covers the one that opens it, so their keys cannot conflict.
            if cls.__module__ == module.name or not issubclass(cls, Screen):
                yield scope, cls

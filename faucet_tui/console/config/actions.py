"""Defines the Config tab's actions, from which its keys, help and palette entries are built."""

from typing import NamedTuple

from textual.binding import Binding, BindingType

FIX_KEY = "ctrl+l"

_ACTIONS = (
    ("ctrl+space", "suggest", "Suggest", "List what can be typed at the cursor"),
    (FIX_KEY, "fix", "Fix", "Apply the fix for this problem, or the next"),
    ("ctrl+f", "find", "Find", "Search the config as you type"),
    ("ctrl+g", "go_to_line", "Go to line", "Jump to a line, or to line:column"),
    ("ctrl+n", "cast", "Propose a cast", "Give the previewed text columns their types"),
    ("shift+f5", "close_preview", "Close the preview", "Give the editor its room back"),
    ("ctrl+o", "edit_outside", "Open in $EDITOR", "Edit the file there, then reload it"),
)


class Command(NamedTuple):
    title: str
    help: str
    action: str
    """The name to pass to the tab's `run_action`."""
    key: str
    id: str


COMMANDS = tuple(
    Command(title, text, action, key, f"config.{action}") for key, action, title, text in _ACTIONS
)


def bindings() -> list[BindingType]:
    # The bar must have the focus before the next key is routed, or that key would edit the config.
    return [
        Binding(
            key,
            action,
            title,
            show=False,
            tooltip=text,
            id=f"config.{action}",
            priority=action in ("find", "go_to_line"),
        )
        for key, action, title, text in _ACTIONS
    ]

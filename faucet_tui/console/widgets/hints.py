"""Which key a hint names."""

from typing import Any

from textual.app import App

from faucet_tui.console.palette import Palette


def key_for(app: App[Any], id: str, default: str = "") -> str:
    """The user's own, if they have remapped the binding."""
    return Palette.of(app).keys.hint(id, default)

"""Which key a hint names."""

from typing import Any

from textual.app import App

from faucet_tui.console.themed import ThemedApp


def key_for(app: App[Any], id: str, default: str) -> str:
    """The user's own, if they have remapped the binding."""
    return app.keys.hint(id, default) if isinstance(app, ThemedApp) else default

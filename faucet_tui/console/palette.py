"""Gives widgets that draw their own lines the current theme, as Rich styles, and the user's keys."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rich.style import Style
from textual.app import App
from textual.color import Color

from faucet_tui.console.keymap import DEFAULT_KEYMAP, Keymap

_VARIABLES = (
    "background",
    "foreground",
    "foreground-muted",
    "foreground-disabled",
    "primary",
    "success",
    "warning",
    "error",
    "secondary",
    "block-cursor-blurred-background",
)


@dataclass(frozen=True, slots=True)
class Palette:
    """Holds the theme's styles. Each styles only the text, but `selected` sets only a background."""

    text: Style
    muted: Style
    faint: Style
    accent: Style
    good: Style
    warn: Style
    bad: Style
    info: Style
    selected: Style
    heading: Style
    keys: Keymap = DEFAULT_KEYMAP

    @staticmethod
    def of(app: App[Any]) -> "Palette":
        values = tuple(app.theme_variables[name] for name in _VARIABLES)
        return _palette(values, app.no_color, getattr(app, "keys", DEFAULT_KEYMAP))


@lru_cache(maxsize=8)
def _palette(values: tuple[str, ...], no_color: bool, keys: Keymap) -> Palette:
    background, *others = map(Color.parse, values)
    *colours, selection = ((background + colour).rich_color for colour in others)
    text, muted, faint, accent, good, warn, bad, info = (Style(color=colour) for colour in colours)
    selected = Style(reverse=True) if no_color else Style(bgcolor=selection)
    if no_color:
        # Red turns into a darker grey than plain text, which would make errors the faintest words on screen.
        bad = text + Style(bold=True)
    return Palette(
        text, muted, faint, accent, good, warn, bad, info, selected, muted + Style(bold=True), keys
    )


def key_for(app: App[Any], id: str, default: str = "") -> str:
    """Returns the key to show for a binding: the user's own, if they have remapped it."""
    return Palette.of(app).keys.hint(id, default)

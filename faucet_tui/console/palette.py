"""The current theme as Rich styles, and the user's keys, for widgets that draw their own lines."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rich.style import Style
from textual.app import App
from textual.color import Color

from faucet_tui.console.keymap import NO_KEYS, Keys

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
    """Each style sets only a text colour, except `selected`, which sets only a background."""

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
    keys: Keys = NO_KEYS

    @staticmethod
    def of(app: App[Any]) -> "Palette":
        colours = tuple(app.theme_variables[name] for name in _VARIABLES)
        return _palette(colours, app.no_color, getattr(app, "keys", NO_KEYS))


@lru_cache(maxsize=8)
def _palette(values: tuple[str, ...], no_color: bool, keys: Keys) -> Palette:
    background, *others = map(Color.parse, values)
    *inks, selection = ((background + colour).rich_color for colour in others)
    text, muted, faint, accent, good, warn, bad, info = (Style(color=ink) for ink in inks)
    selected = Style(reverse=True) if no_color else Style(bgcolor=selection)
    return Palette(
        text, muted, faint, accent, good, warn, bad, info, selected, muted + Style(bold=True), keys
    )


def key_for(app: App[Any], id: str, default: str = "") -> str:
    """The user's own, if they have remapped the binding."""
    return Palette.of(app).keys.hint(id, default)

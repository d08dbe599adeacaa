"""The current theme as Rich styles, for widgets that draw their own lines."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rich.style import Style
from textual.app import App
from textual.color import Color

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

    @staticmethod
    def of(app: App[Any]) -> "Palette":
        return _palette(tuple(app.theme_variables[name] for name in _VARIABLES), app.no_color)


@lru_cache(maxsize=8)
def _palette(values: tuple[str, ...], no_color: bool) -> Palette:
    background, *others = map(Color.parse, values)
    *inks, selection = ((background + colour).rich_color for colour in others)
    text, muted, faint, accent, good, warn, bad, info = (Style(color=ink) for ink in inks)
    selected = Style(reverse=True) if no_color else Style(bgcolor=selection)
    return Palette(text, muted, faint, accent, good, warn, bad, info, selected, muted + Style(bold=True))

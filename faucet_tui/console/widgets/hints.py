"""Draws key hints, such as `p pause`, which show the user's own key and act on a click in any widget."""

import re
from collections.abc import Mapping

from rich.style import Style
from rich.text import Text
from textual.content import Content
from textual.style import Style as ContentStyle
from textual.widget import Widget

from faucet_tui.console.commands import bindings_of
from faucet_tui.console.keymap import is_id
from faucet_tui.console.palette import Palette

TARGET = "hint"
"""The key in a style's meta that holds what a click does."""

_BOLD = Style(bold=True)
_ARROWS = {"↑": "up", "↓": "down"}


def hint(target: str, label: str, palette: Palette, *, typing: bool = True) -> Text:
    """Draws a key and its label. `target` is a binding's id (`monitor.pause`) or a fixed key (`escape`).

    The result can be part of any text: a TextView's, a LineView's row, or a border's title.
    """
    key = (palette.keys.hint(target, typing=typing), palette.accent + _BOLD)
    return clickable(target, Text.assemble(key, (f" {label}" if label else "", palette.muted)))


def hints(labels: Mapping[str, str], palette: Palette, gap: str = "  ") -> Text:
    """Draws a hint for each target, on one line."""
    return Text(gap).join(hint(target, label, palette) for target, label in labels.items())


def hint_line(keys: str) -> Content:
    """Draws hints for fixed keys, such as `enter choose · esc cancel`, in colours that follow the theme."""

    def draw(text: str) -> Content:
        key, _, label = text.partition(" ")
        drawn = Content.assemble((key, "bold $primary"), (f" {label}", "$foreground-muted"))
        pressed = _ARROWS.get(key, key)
        return drawn.stylize(ContentStyle.from_meta({TARGET: pressed})) if pressed.isascii() else drawn

    return Content.styled(" · ", "$foreground-muted").join(map(draw, keys.split(" · ")))


def link_keys(sentence: Text, palette: Palette, *targets: str) -> Text:
    """Turns each target's key into a hint where the sentence says to press it."""
    for target in targets:
        key = hint(target, "", palette)
        for span in key.spans:
            sentence.highlight_regex(rf"(?<=[Pp]ress ){re.escape(key.plain)}(?= )", span.style)
    return sentence


def clickable(target: str, text: Text) -> Text:
    """Makes a click on the text do what the target's key does."""
    text.stylize(Style(meta={TARGET: target}))
    return text


async def follow(target: str, clicked: Widget) -> None:
    """Runs the nearest enabled binding with this id, presses the key, or runs a call such as `app.quit()`.

    The clicked widget's own bindings come first, so that a pane's hint works while another has the focus.
    """
    app, screen = clicked.app, clicked.screen
    if target.endswith(")") and len(target) > 1:
        await app.run_action(target)
        return
    if not is_id(target):
        app.simulate_key(target)
        return
    focused = screen.focused.ancestors_with_self if screen.focused else []
    visible = [each for each in screen.walk_children(Widget) if each.is_on_screen]
    for node in (*clicked.ancestors_with_self[:-2], *focused[:-2], *visible, screen, app):
        for command in bindings_of(node):
            if command.binding.id == target and await command.run():
                return

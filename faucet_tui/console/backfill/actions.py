"""Defines the Backfill tab's actions, from which its keys, buttons, help and palette entries are built."""

from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType

from faucet_tui.console.config.actions import Command
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import key_hint

_ACTIONS = (
    ("ctrl+l", "past", "Past backfills", "List them, with what they cover and the gaps"),
    ("ctrl+f", "fill_gaps", "Fill gaps", "Plan only what is missing or failed"),
    ("ctrl+n", "more", "More options", "Order, Dask scheduler and bookmark bounds"),
    ("ctrl+g", "watch", "Show running", "Show the live backfill, or the next one"),
    ("ctrl+o", "restart", "Restart backfill", "Run every window of this range again"),
    ("ctrl+t", "cancel", "Cancel backfill", "Stop it; it can be resumed"),
    ("e", "edit", "Edit the range", "Go to the form"),
    ("p", "pause", "Pause or resume", "Start no more windows, or resume"),
    ("+", "faster", "Raise concurrency", "Run one more window at once"),
    ("-", "slower", "Lower concurrency", "Run one window fewer at once"),
    ("r", "retry", "Retry window", "Run the selected failed window again"),
    ("R", "retry_all", "Retry all failed", "Run every failed window again"),
    ("n", "next_failed", "Next failed", "Go to the next window that failed"),
    ("w", "next_flagged", "Next flagged", "Go to the next window with too few rows"),
    ("s", "shade", "Shade the grid", "By rows, by duration, or not at all"),
    ("enter", "open", "Open window", "Show it alone, with its partitions if it runs"),
)
_KEYS = {action: key for key, action, *_ in _ACTIONS}
# The ids are those of keys.yaml. Cancel uses the app's stop key.
_IDS = {action: f"backfill.{action}" for action in _KEYS} | {
    "cancel": "app.stop",
    "next_flagged": "backfill.next_odd",
}
_KEY_NAMES = {"+": "plus,equals_sign", "-": "minus"}

COMMANDS = tuple(Command(title, text, action, key, _IDS[action]) for key, action, title, text in _ACTIONS)

LINK = "backfill_action"
"""The key in a style's meta that names the action to run on a click."""


def bindings() -> list[BindingType]:
    # An input field has its own binding for ctrl+f, which this one must override.
    return [
        Binding(
            _KEY_NAMES.get(key, key),
            action,
            title,
            show=False,
            tooltip=text,
            id=_IDS[action],
            priority=key == "ctrl+f",
        )
        for key, action, title, text in _ACTIONS
    ]


def key_of(action: str, palette: Palette) -> str:
    return palette.keys.hint(_IDS[action], _KEYS[action])


def link(action: str, label: str, palette: Palette) -> Text:
    """Draws a clickable hint: the action's key and a label."""
    return clickable(action, key_hint(key_of(action, palette).replace("ctrl+", "^"), label, palette))


def clickable(action: str, text: Text) -> Text:
    text.stylize(Style(meta={LINK: action}))
    return text


def links(labels: dict[str, str], palette: Palette) -> Text:
    return Text("  ").join(link(action, label, palette) for action, label in labels.items())

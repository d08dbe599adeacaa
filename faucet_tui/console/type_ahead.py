"""Keys that arrive in one burst, as over a slow link, do what they would have done one by one."""

import asyncio
from contextlib import suppress
from typing import Any

from textual.app import App
from textual.events import Key
from textual.widget import Widget
from textual.widgets import Input

_OPENING_S = 5


async def act_at_once(app: App[Any], key: Key) -> bool:
    """Whether the key had a binding, which has now been run.

    Textual hands all of a burst to the widget that has the focus, before the first key can move it.
    """
    if key.is_forwarded or not app.app_focus or _reads_keys(app.focused or app.screen):
        return False
    screen = app.screen
    active = screen.active_bindings.get(key.key)
    if not (active and await app.run_action(active.binding.action, active.node)):
        return False
    opened = asyncio.Event()
    if app.screen is not screen and app.screen.call_later(opened.set):
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), _OPENING_S)
    return True


def _reads_keys(widget: Widget) -> bool:
    """Its keys wait in its own queue, and a binding must not overtake them."""
    return isinstance(widget, Input) or any(hasattr(node, "on_key") for node in widget.ancestors_with_self)

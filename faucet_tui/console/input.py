"""Delivers keys and clicks one at a time, in the order they came, and follows clicks on hints."""

import asyncio
import math
from collections import deque
from typing import TypeVar

from textual.app import App
from textual.dom import DOMNode
from textual.events import Click, Event, InputEvent, Key, MouseDown, MouseMove, Paste
from textual.widget import Widget

from faucet_tui.console.keymap import DEFAULT_KEYMAP, key_name
from faucet_tui.console.widgets.hints import TARGET, follow

_Result = TypeVar("_Result")

_HANDLER_TIMEOUT_S = 5
_TYPING_PAUSE_S = 1.0


def takes_text(widget: Widget | None) -> bool:
    """Tells whether printable keys type into the widget, as in the editor or a field."""
    return widget is not None and widget.check_consume_key("q", "q")


class InputApp(App[_Result]):
    """Holds each input event until the one before it has had its whole effect.

    Textual hands a burst of keys to the focused widget at once. It inserts the characters there, but runs the
    bindings later, in the app: Backspace would lose the race to a digit, and Tab to the next field's text.
    """

    keys = DEFAULT_KEYMAP

    def __init__(self) -> None:
        super().__init__()
        self._inputs: deque[Event] = deque()
        self._delivery: asyncio.Task[None] | None = None
        self._typed_at = -math.inf
        self.last_input: Event | None = None

    @property
    def mid_typing(self) -> bool:
        """Tells whether the last key continued a run of typing, and so was not meant for a new dialog."""
        return isinstance(self.last_input, Key) and self.last_input.time == self._typed_at

    async def on_event(self, event: Event) -> None:
        is_input = isinstance(event, InputEvent | Paste) and not event.is_forwarded
        if is_input and (self._inputs or not isinstance(event, MouseMove)):
            self._inputs.append(event)
            self._start_delivery()
        else:
            await super().on_event(event)

    def simulate_key(self, key: str) -> None:
        """Presses a key ahead of any that are waiting, as part of the key or click that is being handled."""
        self._inputs.appendleft(Key(key_name(key), key if len(key) == 1 else None))
        self._start_delivery()

    async def on_click(self, event: Click) -> None:
        if (target := event.style.meta.get(TARGET)) and event.widget and event.widget.is_attached:
            self.last_input = event
            await follow(target, event.widget.screen.get_widget_at(*event.screen_offset)[0])

    def on_key(self, event: Key) -> None:
        """Makes the back key close any dialog, whose screen hides the app's bindings."""
        is_back = self.screen.is_modal and event.key in self.keys.bound("app.back") and not self.mid_typing
        if is_back and event.key not in self.screen.active_bindings:
            self.simulate_key("escape")

    def _start_delivery(self) -> None:
        if self._delivery is None or self._delivery.done():
            self._delivery = asyncio.create_task(self._deliver())

    async def _deliver(self) -> None:
        try:
            while self._inputs and self.is_running and self.screen_stack:
                event = self.last_input = self._inputs.popleft()
                if isinstance(event, Key):
                    typing = takes_text(self.focused) or event.time - self._typed_at < _TYPING_PAUSE_S
                    self._typed_at = event.time if typing and event.is_printable else -math.inf
                elif isinstance(event, MouseDown):
                    self._typed_at = -math.inf
                path = self._focus_path()
                await super().on_event(event)
                if not isinstance(event, MouseMove):
                    await self._settle(path)
        except Exception as error:
            self._handle_exception(error)

    async def _settle(self, path: list[DOMNode]) -> None:
        """Waits for an event to bubble up the path, then for the messages and the focus that it set off."""
        await _drain(path)
        drained = None
        while drained != (path := self._focus_path()):
            await _drain(drained := path)

    def _focus_path(self) -> list[DOMNode]:
        return (self.focused or self.screen).ancestors_with_self if self.screen_stack else []


async def _drain(nodes: list[DOMNode]) -> None:
    """Waits until each node in turn has handled the messages that it has now, or has closed."""
    for node in nodes:
        handled: asyncio.Future[None] = asyncio.Future()
        if node.call_later(handled.set_result, None):
            waits = [handled, node._task] if node._task else [handled]
            await asyncio.wait(waits, timeout=_HANDLER_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)

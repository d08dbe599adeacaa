import asyncio
import gc
import time

import pytest
from textual._context import active_app

_BUSY_S = 10


async def settled(*_):
    """Until the event loop has nothing left to do, and the screen is laid out and drawn."""
    app, loop, deadline = active_app.get(), asyncio.get_running_loop(), time.monotonic() + _BUSY_S
    while time.monotonic() < deadline:
        await asyncio.sleep(0)
        if loop._ready:
            continue
        if not (app.is_running and app.screen_stack):
            return
        screen = app.screen
        if app._resize_event is not None:
            app._check_resize()
        elif screen._layout_required or screen._scroll_required or screen._callbacks:
            screen._on_timer_update()
        else:
            return


@pytest.fixture(autouse=True)
def steady_pilot(monkeypatch):
    """The pilot takes a process that uses little CPU for idle, though it may only be starved."""
    monkeypatch.setattr("textual.app.wait_for_idle", settled)
    monkeypatch.setattr("textual.pilot.wait_for_idle", settled)
    # Each full collection would walk all that the suite has imported.
    gc.disable()
    yield
    gc.enable()

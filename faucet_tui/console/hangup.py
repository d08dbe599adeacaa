"""Ending the console when its terminal goes away. Runs are processes of their own, and go on."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from textual.app import App

_STDIN = 0
_CHECK_S = 0.25


async def run_while_attached(app: App[Any], rescue: Callable[[], None] | None = None) -> None:
    """`rescue` is called, on another thread, before an exit that gives the app no time to close."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGHUP, signal.SIGTERM):
        loop.add_signal_handler(number, app.exit)
    _watch().rescue = rescue
    await app.run_async()


class _Watch(threading.Thread):
    rescue: Callable[[], None] | None = None

    def run(self) -> None:
        # On a closed terminal Textual's reader spins and its writer dies, so an orderly exit can hang.
        # Nor does SIGHUP always come: not under nohup, or when the terminal is not the controlling one.
        while os.isatty(_STDIN):
            time.sleep(_CHECK_S)
        try:
            if self.rescue:
                self.rescue()
        finally:
            os._exit(1)


@cache
def _watch() -> _Watch:
    """One for the process, which may show one app after another."""
    watch = _Watch(name="hangup", daemon=True)
    watch.start()
    return watch

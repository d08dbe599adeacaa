"""Ending the console when its terminal goes away. Runs are processes of their own, and go on."""

import asyncio
import os
import signal
import threading
import time
from functools import cache
from typing import Any

from textual.app import App

_STDIN = 0
_CHECK_S = 0.25


async def run_while_attached(app: App[Any]) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGHUP, signal.SIGTERM):
        loop.add_signal_handler(number, app.exit)
    _watch_terminal()
    await app.run_async()


@cache
def _watch_terminal() -> None:
    """Once for the process, which may show one app after another."""
    threading.Thread(target=_exit_without_terminal, name="hangup", daemon=True).start()


def _exit_without_terminal() -> None:
    # On a closed terminal Textual's reader spins and its writer dies, so an orderly exit can hang.
    # Nor does SIGHUP always come: not under nohup, or when the terminal is not the controlling one.
    while os.isatty(_STDIN):
        time.sleep(_CHECK_S)
    os._exit(1)

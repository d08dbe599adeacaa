"""Driving the whole console through Textual's pilot."""

import asyncio
import time
from contextlib import asynccontextmanager
from pathlib import Path

from rich.cells import cell_len
from textual._context import active_app

from faucet_tui.config.resolve.choices import NO_CHOICES
from faucet_tui.console.app import Console
from faucet_tui.console.dialogs import ChoiceDialog
from faucet_tui.console.themes import load_themes
from tests.support.configs import CSV_TO_JSONL
from tests.support.tabs import screen_text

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


def write_config(content=CSV_TO_JSONL, name="orders.yaml"):
    path = Path(name).absolute()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


class User:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.press = pilot.press

    @property
    def editor(self):
        return self.app.config.editor

    @property
    def lines(self):
        """The screen, with each run of spaces as one."""
        return [" ".join(row.split()) for row in screen_text(self.app).splitlines()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def header(self):
        """The header, then its statuses in full, which a narrow screen shortens."""
        return " ".join([self.app.header.render().plain, *(each.text for each in self.app.header.statuses)])

    async def click(self, text, line=None):
        """Click the last place where the screen, or one line of it, shows `text`."""
        rows = screen_text(self.app).splitlines()
        y = max(n for n, row in enumerate(rows) if text in row) if line is None else line % len(rows)
        await self.pilot.click(offset=(cell_len(rows[y][: rows[y].rindex(text)]), y))
        await settled()

    async def until(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.05)
        # What made it true may not have reached the rest of the screen yet.
        await settled()

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def sees_in_header(self, text):
        await self.until(lambda: text in self.header)

    async def answer(self, title, label):
        """Wait for the question, and choose the answer that starts with `label`."""
        await self.until(
            lambda: isinstance(self.app.screen, ChoiceDialog) and self.app.screen.question == title
        )
        await self.pilot.pause()
        labels = [each for _, each in self.app.screen.choices]
        # A digit that follows typing at once would only move the cursor.
        await self.press("home", str(next(n for n, each in enumerate(labels, 1) if each.startswith(label))))

    async def type_after(self, anchor, *keys):
        row = next(n for n, line in enumerate(self.editor.document.lines) if anchor in line)
        self.editor.move_cursor((row, self.editor.document[row].index(anchor) + len(anchor)))
        await self.press(*keys)


@asynccontextmanager
async def console(path, size=(80, 24), new=False, choices=NO_CHOICES):
    async with Console(path, load_themes(), new=new, choices=choices).run_test(
        size=size, notifications=True
    ) as pilot:
        user = User(pilot)
        await user.until(lambda: user.app.config.loaded is not None)
        await pilot.pause()
        yield user

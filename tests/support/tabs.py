"""One tab on its own, and what a person would read on it."""

import asyncio
import re
import time

from textual.events import Key

from faucet_tui.console.input import InputApp
from faucet_tui.control.messages import Progress, RunSnapshot

HOSTILE = "[/x][red]\x1b[2J"
HOSTILE_SHOWN = r"[/x][red]\x1b[2J"


class Frame(InputApp):
    """Leaves the tab the room that the console does, and keeps what it asks of the console."""

    CSS = "Screen { padding: 1 0; }"

    def __init__(self, tab):
        super().__init__()
        self.tab = tab
        self.requests = []

    def compose(self):
        yield self.tab

    def on_mount(self):
        self.tab.focus_main()

    def on_launch_requested(self, request):
        self.requests.append(request)

    def on_steer_requested(self, request):
        self.requests.append(request)

    def on_stop_requested(self, request):
        self.requests.append(request)


def run_snapshot(kind="run", **progress):
    now = time.time()
    return RunSnapshot(
        id="one",
        kind=kind,
        pipeline="orders",
        pid=4242,
        source="sqlite app.db",
        sink="sqlite mirror.db orders",
        started_at=now - 724,
        taken_at=now,
        progress=Progress(**{"state": "running", **progress}),
    )


def screen_text(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


def words(screen):
    """The screen without its frames and line breaks, for text that may wrap."""
    return " ".join(re.sub("[│╭╮╰╯─]", " ", screen).split())


def line_with(screen, pattern):
    return next(line for line in screen.splitlines() if re.search(pattern, line))


def type_ahead(app, *keys):
    """Keys that arrive in one burst, as over a slow link. The pilot would wait between them."""
    for key in keys:
        app.post_message(
            Key(key, key if len(key) == 1 else {"slash": "/", "tab": "\t", "space": " "}.get(key))
        )


async def until(pilot, condition, seconds=90):
    """Wait for `condition`: words on the screen, or a function."""
    holds = condition if callable(condition) else lambda: condition in words(screen_text(pilot.app))
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"no {condition!r} in\n{screen_text(pilot.app)}"
        await asyncio.sleep(0.05)
    await pilot.pause()


async def click_on(pilot, pattern):
    """Wait for text that matches `pattern`, and click on its start."""
    await until(pilot, lambda: re.search(pattern, screen_text(pilot.app)))
    lines = screen_text(pilot.app).splitlines()
    y, found = next((y, found) for y, line in enumerate(lines) if (found := re.search(pattern, line)))
    await pilot.click(offset=(found.start(), y))

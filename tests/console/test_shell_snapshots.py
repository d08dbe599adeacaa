"""The help, the palette and a question, cell for cell, and the contrast of what they really draw."""

import pytest
from textual.color import Color

from faucet_tui.console import run_watcher
from faucet_tui.console.dialogs import ChoiceDialog
from faucet_tui.console.monitor import tab as monitor_tab
from tests.console.test_snapshots import SIZES, matches, same_everywhere, stalled_run, timelines_of  # noqa: F401
from tests.console.test_themes import BUILT_IN, contrast
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, settled, write_config

pytestmark = pytest.mark.thorough


async def test_the_help_matches_its_snapshot():
    async with console(write_config()) as user:
        await user.press("f1")
        await matches(user, "help", (*SIZES, (200, 55)))


def faint_words(app, widget):
    """The words in the widget whose contrast with their own background is under 3:1."""
    area = widget.region
    return {
        (each.text.strip(), *(colour.hex for colour in colours))
        for strip in app.screen._compositor.render_strips()[area.y : area.bottom]
        for each in strip.crop(area.x, area.right)
        if any(map(str.isalnum, each.text))
        and (colours := [Color.from_rich_color(one) for one in (each.style.color, each.style.bgcolor)])
        and contrast(*colours) < 3
    }


async def test_no_word_is_drawn_too_faint_in_any_theme(monkeypatch):
    run = stalled_run()
    monkeypatch.setattr(run_watcher, "list_runs", lambda *_, **__: [run])
    monkeypatch.setattr(run_watcher, "get_snapshot", lambda *_: run)
    monkeypatch.setattr(monitor_tab, "get_timeline", timelines_of(run))
    async with console(write_config(CSV_TO_JSONL.replace("path: out", "pth: out")), size=(140, 40)) as user:
        app, faint = user.app, set()

        async def look(selector=None):
            for name in BUILT_IN:
                await app._apply_theme(name)
                await user.pilot.pause()
                await settled()
                widget = app.screen.query_one(selector) if selector else app.screen
                faint.update((name, *each) for each in faint_words(app, widget))

        await user.sees("Stalled since")
        await look()
        await user.press("f2", "f8")
        await look()
        await user.press("ctrl+p")
        await user.sees("Search the config")
        await look("#--container")
        await user.press("escape")
        await app.push_screen(ChoiceDialog("Go?", "Why", [("a", "First\nWhat it does"), ("b", "Second")]))
        await look("Dialog")
        assert not faint, "\n".join(map(str, sorted(faint)))

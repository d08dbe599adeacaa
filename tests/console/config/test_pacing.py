import asyncio
import gc
import sys
import threading

import pytest

from faucet_tui.console.config import pacing

LONG = "x" * 100_000


async def test_long_work_stands_still_for_a_key(monkeypatch):
    background, slept = pacing.Background(), []
    monkeypatch.setattr(pacing.time, "sleep", slept.append)
    monkeypatch.setattr(pacing.sys, "gettrace", lambda: None)

    def work():
        return any(threading.Event().wait(0.01) or slept for _ in range(3000))

    running = asyncio.ensure_future(background.run(work, LONG))
    while not running.done():
        background.give_way()
        await asyncio.sleep(0.01)
    assert running.result()


async def test_the_interpreter_is_left_as_it_was_even_by_work_that_fails():
    before = sys.getswitchinterval()
    with pytest.raises(ZeroDivisionError):
        await pacing.Background().run(lambda: 1 / 0, LONG)
    assert (gc.isenabled(), sys.getswitchinterval()) == (True, pytest.approx(before))

import asyncio
import sys
import time

from faucet_tui.console.config import debounce
from faucet_tui.console.config.debounce import Pause, RightOfWay


async def test_keys_in_a_long_text_lead_to_one_piece_of_work_after_a_break():
    pause, worked = Pause(), asyncio.Queue()
    following = asyncio.ensure_future(pause.each_time(lambda: worked.put(time.monotonic())))
    for _ in range(3):
        await asyncio.sleep(0)
        last_key = time.monotonic()
        pause.restart("x" * 100_000)
    assert await worked.get() >= last_key + 0.5
    assert worked.empty()
    following.cancel()


def test_work_on_a_long_text_stands_still_after_a_key_and_work_on_a_short_one_does_not(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(debounce, "time", clock := Clock())
    way, tracer = RightOfWay(), sys.gettrace()
    way.claim()
    with way.given("x"):
        assert clock.monotonic() == 0
    with way.given("x" * 100_000):
        assert clock.monotonic() > 0
    assert sys.gettrace() is tracer

import asyncio
import time

from faucet_tui.console.config.pacing import Pause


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

import asyncio
import time

from faucet_tui.console.config.debounce import Debouncer


async def test_a_burst_of_keys_in_a_long_text_runs_the_job_once_after_the_delay():
    debouncer, ran = Debouncer(), asyncio.Queue()
    running = asyncio.ensure_future(debouncer.run(lambda: ran.put(time.monotonic())))
    for _ in range(3):
        await asyncio.sleep(0)
        last_key = time.monotonic()
        debouncer.restart("x" * 100_000)
    assert await ran.get() >= last_key + 0.5
    assert ran.empty()
    running.cancel()

from tests.support.backfill_tab import CONFIG
from tests.support.console import console, write_config


async def test_no_text_stays_hidden_after_the_window_has_been_narrow():
    value = (
        next(line for line in CONFIG.splitlines() if "database_url" in line)
        .split("database_url:")[1]
        .split()[0]
    )
    async with console(write_config(CONFIG)) as user:
        before = user.screen.count(value)
        for width in (36, 80):
            await user.pilot.resize_terminal(width, 24)
            await user.pilot.pause()
        assert before
        await user.until(lambda: user.screen.count(value) == before)

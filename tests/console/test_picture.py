from rich.text import Text
from textual.app import App

from faucet_tui.console.widgets.picture import Picture


async def test_a_line_drawn_to_the_width_stays_one_line_as_the_screen_narrows():
    app, picture = App(), Picture()
    async with app.run_test(size=(140, 10)) as pilot:
        await app.mount(picture)
        picture.draw(lambda _, width: Text("━" * width))
        await pilot.pause()
        await pilot.resize_terminal(50, 10)
        await pilot.pause()
        assert picture.size == (50, 1)

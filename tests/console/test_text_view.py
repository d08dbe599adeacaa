from rich.text import Text
from textual.app import App
from textual.events import Resize

from faucet_tui.console.widgets.text_view import TextView


async def test_a_line_drawn_to_the_width_stays_one_line_as_it_narrows():
    app, picture = App(), TextView()
    async with app.run_test(size=(140, 10)) as pilot:
        await app.mount(picture)
        picture.draw(lambda _, width: Text("━" * width))
        await pilot.pause()
        # On a busy machine the layout is over before the view hears of its new width.
        picture.disable_messages(Resize)
        picture.styles.width = 50
        await pilot.pause()
        picture.on_resize()
        await pilot.pause()
        assert picture.size == (50, 1)

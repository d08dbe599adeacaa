import pytest

from faucet_tui.console.backfill.tab import BackfillTab
from tests.support.backfill_tab import CONFIG, config, fill
from tests.support.tabs import Frame, screen_text, until

SEVERAL = CONFIG.replace(
    "backfill: {",
    """  sinks:
    staging: { type: jsonl, config: { path: "${backfill.unit}.jsonl" } }
matrix: [{ id: north }, { id: south }]
backfill: {""",
)


@pytest.mark.thorough
async def test_a_matrix_row_and_a_sink_are_offered_only_where_there_are_several_and_are_launched():
    app = Frame(BackfillTab())
    async with app.run_test() as pilot:
        app.tab.set_config(config())
        fill(app, start="2026-03-01", end="2026-03-03")
        await until(pilot, "2 windows")
        assert "Into" not in screen_text(app)
        app.tab.set_config(config(SEVERAL))
        await until(pilot, "north the matrix row's own sink")
        app.query_one("#row").focus()
        await pilot.press("space", "tab", "space", "space")
        await until(pilot, "south staging")
        app.tab.launch()
        await until(pilot, lambda: app.requests)
        assert app.requests[0].flags[:4] == ["--row", "south", "--into", "staging"]

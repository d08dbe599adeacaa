import pytest

from faucet_tui.control.messages import PartitionSnapshot
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config
from tests.support.tabs import run_snapshot, type_ahead


@pytest.mark.thorough
async def test_a_long_name_and_a_tiny_screen_hide_neither_the_worst_status_nor_help():
    path = write_config(name="a-" + "long-" * 10 + "end.yaml")
    async with console(path) as user:
        await user.type_after(" pa", "backspace")
        await user.sees_in_header("✗ 1 error")
        for size in ((80, 24), (40, 10), (80, 24)):
            await user.pilot.resize_terminal(*size)
            await user.pilot.pause()
            header, *_, footer = user.lines
            assert all(part in header for part in ("a-", "…", "yaml*", "Config", "✗ 1 error"))
            assert footer.endswith("f1 help")
        assert "pth" in user.editor.text


async def test_a_filter_longer_than_its_field_stays_readable():
    async with console(write_config(), size=(40, 24)) as user:
        user.app.monitor.show(
            run_snapshot(partitions=[PartitionSnapshot(id="a", state="idle", pending=0, max_pending=1)])
        )
        await user.press("f3", "slash")
        user.app.focused.insert_text_at_cursor("x" * 60)
        await user.press("e", "n", "d")
        await user.until(lambda: "xxen" in user.screen)


@pytest.mark.thorough
@pytest.mark.parametrize(("answer", "name"), [("Save and quit", "orders2"), ("Quit without", "orders")])
async def test_quitting_asks_about_unsaved_edits(answer, name):
    path = write_config()
    async with console(path, size=(40, 10)) as user:
        await user.type_after("orders", "2", "ctrl+q")
        await user.answer("Unsaved edits", answer)
        await user.until(lambda: user.app.return_code == 0)
    assert path.read_text() == CSV_TO_JSONL.replace("orders", name)


async def test_without_colour_the_current_tab_and_the_cursor_still_stand_out(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with console(write_config()) as user:
        assert [each.text.strip() for each in user.app.header.render_line(0) if each.style.reverse] == [
            "1 Config"
        ]
        assert [each.text for each in user.editor.render_line(0) if each.style.reverse] == ["v"]


async def test_keys_typed_ahead_of_a_change_of_tab_stay_out_of_the_config():
    async with console(write_config()) as user:
        text = user.editor.text
        type_ahead(user.app, "#", "f3", "h")
        await user.sees("This config has not run yet")
        assert user.editor.text == "#" + text

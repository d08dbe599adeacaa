"""Preview, doctor and the effective config, against real files and child processes."""

import asyncio
import json
from pathlib import Path

import pytest

from faucet_tui.console.inspection.modal import InspectionModal
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config
from tests.support.tabs import HOSTILE, HOSTILE_SHOWN, line_with, words

FROM_JSONL = CSV_TO_JSONL.replace("type: csv", "type: jsonl").replace("in.csv", "in.jsonl")
DAILY = CSV_TO_JSONL.replace("in.csv", "${backfill.start_date}.csv").replace(
    "out.jsonl", "out/${backfill.start_date}.jsonl"
)


@pytest.mark.thorough
async def test_preview_shows_the_unsaved_texts_rows_literally_and_writes_nothing():
    wide = {f"field_{number}": number for number in range(30)}
    rows = [{"id": 1, "note": None}, {"id": 2}, {"id": 3, "note": ""}, {"id": 4, "note": HOSTILE, **wide}]
    Path("in2.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    async with console(write_config(FROM_JSONL)) as user:
        await user.type_after("path: in", "2", "f3", "f5")
        await user.sees("4 rows")
        await user.sees(HOSTILE_SHOWN)
        assert all(each in user.screen for each in ("1 ∅ null", "2 · missing", '3 "" empty'))
        assert "field_29" not in user.screen

        await user.press("end", "pagedown")
        await user.sees("field_29 · row 4, column 32 of 32")
        await user.pilot.resize_terminal(40, 10)
        await user.sees("← field_")
        assert "field_29" in line_with(user.screen, "← field_")
    assert sorted(path.name for path in Path().iterdir()) == ["in2.jsonl", "orders.yaml"]


@pytest.mark.thorough
async def test_a_backfills_preview_is_of_the_chosen_window_and_a_bad_start_is_explained():
    Path("2026-03-02.csv").write_text("id\nsecond-day\n")
    async with console(write_config(DAILY + "backfill: {window: 1d}\n")) as user:
        await user.press("f5")
        await user.sees("Type the start of a window")
        await user.press(*"soon", "enter")
        await user.sees("✗ Failed")
        assert "soon" in words(user.screen).split("✗ Failed")[1]

        await user.press("escape", "f4")
        user.app.backfill._form.prefill({"start": "2026-03-01", "end": "2026-03-04"})
        user.app.backfill.on_range_form_changed()
        await user.sees("3 windows")
        user.app.backfill._windows.focus_main()
        await user.press("right", "f5")
        await user.sees("second-day")
        assert "Window from 2026-03-02" in user.screen


async def test_escape_ends_a_preview_that_is_waiting(monkeypatch):
    children, spawn = [], asyncio.create_subprocess_exec

    async def remembered(*arguments, **options):
        children.append(await spawn(*arguments, **options))
        return children[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", remembered)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    config = CSV_TO_JSONL.replace("type: csv", "type: sqlite").replace(
        "path: in.csv", f"database_url: in.db\n      query: {endless}"
    )
    Path("in.db").touch()
    async with console(write_config(config)) as user:
        assert children == []
        await user.press("f3", "f5")
        await user.sees("esc cancel")
        await user.until(lambda: children)
        await user.press("escape")
        await user.until(lambda: children[0].returncode is not None)
        assert children[0].returncode < 0
        assert not isinstance(user.app.screen, InspectionModal)


@pytest.mark.thorough
async def test_doctor_marks_a_failure_on_its_line_and_clears_it_once_fixed():
    async with console(write_config()) as user:
        await user.press("f3", "f6")
        await user.sees("✗ 1 failed")
        await user.press("enter")
        await user.until(lambda: user.app.tab == "Config")
        assert "path: in.csv" in user.editor.document[user.editor.cursor_location[0]]
        await user.sees("✗ 7 path: in.csv")
        await user.sees_in_header("1 check failed")

        Path("in.csv").write_text("id\n1\n")
        await user.press("f6")
        await user.sees("passed")
        assert "failed" not in user.screen
        assert user.app.config.problems.listed == []


@pytest.mark.thorough
async def test_the_effective_config_has_defaults_and_no_secret_and_needs_a_valid_text(monkeypatch):
    monkeypatch.setenv("WHERE", "hunter2-folder")
    async with console(write_config(CSV_TO_JSONL.replace("in.csv", "${secret:WHERE}/in.csv"))) as user:
        await user.press("f7")
        await user.sees("has_headers: true # default")
        assert "***/in.csv" in user.screen
        assert "hunter2" not in user.screen
        await user.press("end")
        await user.until(lambda: "has_headers" not in user.screen)

        await user.press("escape")
        await user.type_after(" pa", "backspace")
        for key, wish in (("f5", "preview"), ("f6", "run the checks"), ("f7", "show the effective")):
            await user.press(key)
            await user.sees(f"Cannot {wish}")
            user.app.clear_notifications()
        assert not isinstance(user.app.screen, InspectionModal)

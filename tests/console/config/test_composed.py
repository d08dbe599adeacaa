"""The console on a config of several files."""

import json
from pathlib import Path

import pytest

from faucet_tui.config.resolve.choices import Choices
from tests.support.composing import write
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config

CHILD = "extends: shared/base.yaml\n" + "# a note that is long enough to be underlined\n" * 8


async def test_a_problem_in_another_file_is_named_and_leaves_this_text_alone():
    write({"shared/base.yaml": CSV_TO_JSONL.replace("path: in", "pth: in")})
    async with console(write_config(CHILD)) as user:
        await user.sees("7:7 shared/base.yaml: unknown key 'pth'")
        user.app.config.show_problem()
        user.app.config.problems.focus()
        await user.pilot.pause()
        user.app.config.action_fix()
        await user.sees("This problem is in shared/base.yaml")
        assert (user.editor.text, user.editor.cursor_location) == (CHILD, (0, 0))


@pytest.mark.thorough
async def test_it_validates_again_when_a_base_or_the_env_file_changes():
    async with console(write_config(CHILD), size=(160, 24)) as user:
        await user.sees("cannot read")
        write({"shared/base.yaml": CSV_TO_JSONL.replace("in.csv", "${env:FT_IN}")})
        await user.sees("FT_IN is not set")
        write({".env": "FT_IN=in.csv"})
        await user.until(lambda: user.app.config.loaded.valid)


@pytest.mark.thorough
async def test_preview_and_run_get_the_console_s_choices():
    base = CSV_TO_JSONL.replace("in.csv", "${env:FT_DIR}/${param.stem}.csv")
    write({"shared/base.yaml": base, "prod.env": "FT_DIR=live", "live/june.csv": "city\nNantes\n"})
    prod = "profiles: {prod: {pipeline: {sink: {config: {path: prod.jsonl}}}}}\n"
    path = write_config(CHILD + prod + "params: {stem: {}}\n")
    async with console(path, choices=Choices("prod", {"stem": "june"}, Path("prod.env"))) as user:
        await user.sees_in_header("(prod)")
        await user.press("f5")
        await user.sees("Nantes")
        await user.press("escape", "ctrl+r")
        await user.until(lambda: any(not run.progress.live for run in user.app.watcher.current))
    assert json.loads(Path("prod.jsonl").read_text()) == {"city": "Nantes"}

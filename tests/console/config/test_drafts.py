import asyncio
import json
import os
import select
import time

import pytest

from faucet_tui.console.config.drafts import DraftStore
from faucet_tui.core.folders import state_folder
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config

QUESTION = "Restore unsaved edits?"


def stored():
    return sorted(json.loads(file.read_text())["text"] for file in state_folder().glob("drafts/*.json"))


def type_and_kill(start, path, keys, last_keys=""):
    """With `last_keys`, those follow and the terminal closes instead."""
    ours, theirs = os.openpty()
    process = start("open", path, stdin=theirs, stdout=theirs, stderr=theirs)
    drawn, deadline = b"", time.monotonic() + 45

    def until(condition):
        nonlocal drawn
        while not condition():
            assert time.monotonic() < deadline, drawn
            if select.select([ours], [], [], 0.05)[0]:
                drawn += os.read(ours, 1 << 16)

    until(lambda: b"in.csv" in drawn)
    os.write(ours, keys.encode())
    until(lambda: stored() == [keys + CSV_TO_JSONL])
    if last_keys:
        os.write(ours, last_keys.encode())
        until(lambda: last_keys.encode() in drawn)
    else:
        process.kill()
    os.close(ours)
    process.wait(30)
    os.close(theirs)


@pytest.mark.thorough
async def test_an_invalid_draft_survives_a_kill_for_its_owner_only(start):
    path = write_config()
    await asyncio.to_thread(type_and_kill, start, path, "[oops")
    folder = state_folder() / "drafts"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}

    async with console(path) as user:
        await user.sees("The file has not changed since.")
        await user.answer(QUESTION, "Restore")
        await user.sees_in_header("✗ 1 error")
        await user.sees_in_header("* ")
        assert user.editor.text == "[oops" + CSV_TO_JSONL
        assert path.read_text() == CSV_TO_JSONL
        await user.press("ctrl+s")
        await user.until(lambda: not list(folder.iterdir()))


@pytest.mark.thorough
def test_the_last_keys_before_the_terminal_closes_are_in_the_draft(start):
    type_and_kill(start, write_config(), "#", last_keys="é")
    assert stored() == ["#é" + CSV_TO_JSONL]


@pytest.mark.thorough
async def test_a_draft_is_kept_when_the_console_ends_and_goes_only_when_discarded():
    path = write_config()
    async with console(path) as user:
        user.editor.insert("# mine\n")
    path.write_text(CSV_TO_JSONL + "# theirs\n")
    async with console(path) as user:
        await user.sees("The file has changed since")
        await user.press("escape")
        user.editor.insert("# given up\n")
        await user.until(lambda: len(stored()) == 2)
        user.app.config.recovery.discard()
    assert stored() == ["# mine\n" + CSV_TO_JSONL]
    async with console(path) as user:
        await user.answer(QUESTION, "Discard")
        await user.until(lambda: not list(state_folder().glob("drafts/*")))


def test_two_consoles_keep_their_own_drafts_and_a_live_one_is_not_offered():
    path = write_config()
    first, second, third = (DraftStore(path) for _ in range(3))
    first.save("one")
    assert not first.edited_elsewhere()
    second.save("two")
    assert (third.orphans(), third.edited_elsewhere()) == ([], True)
    second.save(None)
    first.save("one more", final=True)
    first.save("too late")
    assert [each.draft.text for each in third.orphans()] == ["one more"]
    assert DraftStore(write_config(name="other.yaml")).orphans() == []


def test_a_draft_of_a_later_format_is_left_alone():
    store = DraftStore(write_config())
    store.save("text", final=True)
    (left,) = DraftStore(write_config()).orphans()
    left.file.write_text(left.file.read_text().replace('"version":1', '"version":2'))
    assert DraftStore(write_config()).orphans() == []
    assert left.file.exists()


async def test_a_draft_that_cannot_be_stored_raises_a_warning():
    state_folder().mkdir()
    (state_folder() / "drafts").touch()
    async with console(write_config()) as user:
        await user.press("x")
        await user.sees("Cannot save a draft")

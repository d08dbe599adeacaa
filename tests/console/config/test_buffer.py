from pathlib import Path

import pytest

from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config

THEIRS = CSV_TO_JSONL.replace("in.csv", "theirs.csv")
MINE = CSV_TO_JSONL.replace("orders", "orders2")


def save_by_rename(path, text):
    staged = path.with_name("staged")
    staged.write_text(text)
    staged.replace(path)


async def test_saving_changes_only_the_edited_line():
    original = "\ufeff" + CSV_TO_JSONL.replace("\n", "\r\n", 7) + "#\ta\u2028b\x0cc\x1b \r\n\n# end"
    path = write_config(original)
    path.chmod(0o640)
    async with console(path) as user:
        await user.type_after("orders", "2", "ctrl+s")
        await user.until(lambda: not user.app.config.buffer.unsaved)
    assert path.read_bytes() == original.replace("orders", "orders2").encode()
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.thorough
async def test_each_change_on_disk_is_reloaded_also_through_a_symlink():
    Path("real").mkdir()
    target = write_config(name="real/orders.yaml")
    link = Path("link.yaml").absolute()
    link.symlink_to(target)
    async with console(link) as user:
        for name in ("first.csv", "second.csv"):
            save_by_rename(target, CSV_TO_JSONL.replace("in.csv", name))
            await user.sees(name)
        assert not user.app.config.buffer.unsaved


async def test_a_file_that_changed_under_unsaved_edits_is_overwritten_only_when_asked():
    path = write_config()
    async with console(path) as user:
        await user.type_after("orders", "2")
        save_by_rename(path, THEIRS)
        await user.answer("The file changed on disk", "Keep my edits")
        await user.sees("has changed on disk")
        await user.press("ctrl+s")
        await user.answer("The file changed on disk", "Do not save")
        assert (path.read_text(), user.editor.text) == (THEIRS, MINE)

        await user.press("ctrl+s")
        await user.answer("The file changed on disk", "Overwrite")
        await user.until(lambda: path.read_text() == MINE)


@pytest.mark.thorough
async def test_edits_discarded_for_the_file_on_disk_come_back_with_undo():
    path = write_config()
    async with console(path) as user:
        await user.type_after("orders", "2")
        save_by_rename(path, THEIRS)
        await user.answer("The file changed on disk", "Load")
        await user.until(lambda: user.editor.text == THEIRS)
        await user.press("ctrl+z")
        assert user.editor.text == MINE


@pytest.mark.thorough
async def test_a_deleted_file_is_announced_and_can_be_written_again():
    path = write_config()
    async with console(path) as user:
        path.unlink()
        await user.sees("orders.yaml was deleted from disk")
        await user.press("ctrl+s")
        await user.answer("The file is gone", "Write")
        await user.until(path.exists)
    assert path.read_text() == CSV_TO_JSONL


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("content", "words"), [(b"name: caf\xe9\n", "UTF-8"), (b"#" * 2**21, "1 MiB")], ids=["latin-1", "large"]
)
async def test_a_file_that_cannot_be_read_is_left_alone_and_opens_once_fixed(content, words):
    path = write_config(content)
    async with console(path, size=(200, 24)) as user:
        await user.sees(words)
        await user.sees_in_header("cannot read the file")
        await user.press("x", "ctrl+s")
        await user.sees("Not saved")
        assert path.read_bytes() == content
        save_by_rename(path, CSV_TO_JSONL)
        await user.sees_in_header("✓ valid")


@pytest.mark.thorough
async def test_a_file_that_became_unreadable_is_overwritten_only_when_asked():
    path = write_config()
    async with console(path) as user:
        path.write_bytes(b"\xff\xff")
        await user.type_after("orders", "2", "ctrl+s")
        await user.answer("The file cannot be read", "Do not save")
        assert path.read_bytes() == b"\xff\xff"


@pytest.mark.thorough
async def test_a_save_that_fails_keeps_the_edits_and_the_console_open():
    async with console(Path("gone/new.yaml").absolute()) as user:
        await user.sees("does not exist yet")
        await user.press("a", "ctrl+q")
        await user.answer("Unsaved edits", "Save and quit")
        await user.sees("Not saved")
        assert (user.editor.text, user.app.return_code) == ("a", None)

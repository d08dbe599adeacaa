import errno
import os
from pathlib import Path

import pytest

from faucet_tui.core.files import sync_folder, write_atomically


def test_a_replaced_file_keeps_its_permissions_and_its_symlink():
    target, link = Path("target"), Path("link")
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (target.read_text(), target.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o640, True)


def test_a_new_file_takes_the_given_mode():
    write_atomically(Path("draft"), b"text", mode=0o600)
    assert Path("draft").stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_nothing_behind():
    Path("folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(Path("folder"), b"text")
    assert list(Path().iterdir()) == [Path("folder")]


def test_a_folder_that_cannot_be_synced_is_no_failure_but_a_failing_disk_is(monkeypatch):
    codes = [errno.EINVAL, errno.EIO]

    def refusing(descriptor):
        raise OSError(codes.pop(0), "refused")

    monkeypatch.setattr(os, "fsync", refusing)
    sync_folder(Path())
    with pytest.raises(OSError, match="refused"):
        sync_folder(Path())

"""A source file is rotated, truncated or replaced: under a run, or between a kill and the next run."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.support.faults import (
    CONFIG,
    FOLLOWED,
    add_rows,
    cases,
    committed,
    configure,
    delivered,
    seen,
    stopped,
    the_error,
)

FILE = Path("in.jsonl")
READ, UNREAD, NEW = range(10), range(10, 20), range(5000, 5030)


def rotated():
    FILE.rename("in.jsonl.1")
    add_rows(NEW)


def copied_and_truncated():
    shutil.copy(FILE, "in.jsonl.1")
    truncated()


def truncated():
    os.truncate(FILE, 0)
    add_rows(NEW)


def replaced():
    add_rows(NEW, "next")
    Path("next").replace(FILE)


def cut_short():
    """At a line's end, well ahead of the reader."""
    os.truncate(FILE, FILE.read_bytes().index(b'{"id":1900,'))


CHANGES = [rotated, copied_and_truncated, truncated, replaced]


def changes(*more, **which):
    return pytest.mark.parametrize("change", cases([*CHANGES, *more], **which))


@changes(in_ci=[replaced])
def test_a_followed_file_changes_under_the_run(change, start):
    configure(source=FOLLOWED)
    add_rows(READ)
    worker = start("run", CONFIG)
    seen(worker, committed(len(READ)))
    add_rows(UNREAD)
    change()
    seen(worker, committed(len(NEW)))
    said = stopped(worker)
    if change is truncated:
        assert "WARNING in.jsonl was truncated or rewritten" in said
        assert {*READ, *NEW} <= set(delivered())
    else:
        assert delivered() == Counter([*READ, *UNREAD, *NEW])


@changes(in_ci=[rotated])
def test_a_followed_file_changes_after_a_kill(change, start):
    configure(source=FOLLOWED)
    add_rows(READ)
    worker = start("run", CONFIG)
    seen(worker, committed(len(READ)))
    worker.kill()
    worker.wait()
    add_rows(UNREAD)
    change()
    worker = start("run", CONFIG)
    seen(worker, committed(len(NEW)))
    said = stopped(worker)
    if change in (truncated, replaced):
        assert "its old content is nowhere in its folder. It had been read to line 10" in said
        assert delivered() == Counter([*READ, *NEW])
    else:
        assert delivered() == Counter([*READ, *UNREAD, *NEW])


def held_up_part_way(start):
    """A run whose sink is a pipe that is not being read, and so cannot have read all of its file."""
    add_rows(range(2000))
    configure(("stdout", {}), ("jsonl", {"path": "in.jsonl", "batch_size": 20}))
    worker = start("run", CONFIG)
    assert seen(worker, committed_some).progress.rows_read < 1900
    return worker


def committed_some(run):
    return any(one.committed for one in run.progress.partitions)


@changes(cut_short, quick=[cut_short])
def test_a_file_that_is_read_once_changes_under_the_run(change, start):
    worker = held_up_part_way(start)
    change()
    if change in (rotated, replaced):
        printed, _ = worker.communicate()
        assert worker.returncode == 0
        assert [json.loads(line)["id"] for line in printed.splitlines()] == list(range(2000))
    else:
        assert "in.jsonl was truncated, rewritten or removed while it was being read" in the_error(worker)


@changes(cut_short)
def test_a_file_that_is_read_once_changes_after_a_kill(change, start):
    worker = held_up_part_way(start)
    worker.kill()
    worker.wait()
    change()
    worker = start("run", CONFIG)
    printed, said = worker.communicate()
    assert worker.returncode == 0
    assert "in.jsonl has changed since it was read to line" in said
    assert printed == FILE.read_text()

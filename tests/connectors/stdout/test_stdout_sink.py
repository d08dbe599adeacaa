import os
import pty
import threading
from contextlib import contextmanager

import pyarrow as pa
import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.plugin.testing.driver import write_all

RECORDS = [{"b": "x,y", "a": 1}, {"b": "x\ty", "a": None}]


@contextmanager
def stdout_to(descriptor):
    before = os.dup(1)
    os.dup2(descriptor, 1)
    os.close(descriptor)
    try:
        yield
    finally:
        os.dup2(before, 1)
        os.close(before)


@pytest.mark.parametrize(
    "batch", [JsonBatch.from_records(RECORDS), TableBatch(pa.Table.from_pylist(RECORDS))]
)
@pytest.mark.parametrize(
    ("form", "printed"),
    [
        ("json_lines", '{"b":"x,y","a":1}\n{"b":"x\\ty","a":null}\n'),
        ("pretty_json", '{\n  "b": "x,y",\n  "a": 1\n}\n{\n  "b": "x\\ty",\n  "a": null\n}\n'),
        ("csv", '1,"x,y"\n,x\ty\n'),
        ("tsv", '1\tx,y\n\t"x\ty"\n'),
    ],
)
def test_formats(capfd, batch, form, printed):
    write_all("stdout", batch, format=form)
    assert capfd.readouterr() == (printed, "")


def test_a_records_cells_do_not_depend_on_its_neighbours(capfd):
    write_all("stdout", JsonBatch.from_records([{"b": 1}, {"c": 3, "a": 2}, {}]), format="csv")
    assert capfd.readouterr().out == '1\n2,3\n""\n'


@pytest.mark.parametrize("limit", [0, 2, 3, 9])
def test_max_records_on_stderr(capfd, limit):
    batches = [JsonBatch.from_records([{"n": at}, {"n": at + 1}]) for at in (0, 2, 4)]
    write_all("stdout", *batches, format="csv", destination="stderr", max_records=limit)
    assert capfd.readouterr() == ("", "".join(f"{n}\n" for n in range(min(limit, 6))))


def test_a_closed_pipe_is_one_clear_error():
    reading, writing = os.pipe()
    os.close(reading)
    with stdout_to(writing), pytest.raises(FaucetError, match="stdout was closed by the program reading it"):
        write_all("stdout", JsonBatch.from_records(RECORDS))


def test_a_full_non_blocking_pipe_is_waited_for():
    batch = JsonBatch.from_records(RECORDS * 20_000)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    received = []
    with os.fdopen(reading, "rb") as pipe:
        reader = threading.Thread(target=lambda: received.append(pipe.read()))
        reader.start()
        with stdout_to(writing):
            write_all("stdout", batch)
        reader.join()
    assert received == [batch.json_lines()]


@pytest.mark.parametrize("form", ["json_lines", "pretty_json", "csv", "tsv"])
def test_a_terminal_is_sent_no_escape_sequence(form):
    screen, terminal = pty.openpty()
    with stdout_to(terminal):
        write_all("stdout", JsonBatch.from_records([{"a": "\x1b[2J\x9b2J[red]"}]), format=form)
        shown = b""
        while b"[red]" not in shown:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert b"[2J\\x9b2J[red]" in shown
    assert b"\x1b" not in shown

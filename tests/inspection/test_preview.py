import asyncio
import json
import os
import pty
import subprocess
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faucet_tui.control import inspection
from faucet_tui.control.inspection import MISSING, Column
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError
from faucet_tui.worker.inspection import preview
from faucet_tui.worker.inspection.cells import as_json_line, as_table
from faucet_tui.worker.inspection.preview import chosen_clock
from tests.support.configs import valid
from tests.support.inspection import config, csv_source, previewed, untouched
from tests.support.processes import COMMAND, faucet
from tests.support.sqlite import run_script

ODD_ROWS = '{"a": null, "b": ""}\n{"a": 1, "c": "\\u001b[2J[red]x"}\n'
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
WINDOWED = "SELECT '${backfill.start}' AS start, '${backfill.end}' AS stop"


def jsonl_source(text, **keys):
    Path("in.jsonl").write_text(text)
    return "jsonl", {"path": "in.jsonl", **keys}


def sqlite_source(query, **keys):
    run_script("CREATE TABLE IF NOT EXISTS t (a)")
    return "sqlite", {"database_url": "app.db", "query": query, **keys}


def test_piped_rows_are_json_lines_and_nothing_is_written():
    source = csv_source("id\n" + "".join(f"{n}\n" for n in range(50)))
    Path("faucet.yaml").write_text(config(source, ("jsonl", {"path": "out/rows.jsonl"})))
    with untouched():
        done = faucet("preview")
    assert list(map(json.loads, done.stdout.splitlines())) == [{"id": str(n)} for n in range(10)]
    assert (done.returncode, done.stderr) == (0, "10 rows from csv in.csv\n")


@pytest.mark.thorough
def test_a_terminal_gets_a_table_in_which_data_is_literal():
    Path("faucet.yaml").write_text(config(jsonl_source(ODD_ROWS)))
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "preview"], stdout=theirs, env=os.environ | {"TERM": "dumb"}, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    assert [line.split() for line in shown.decode().strip().splitlines()] == [
        ["a", "b", "c"],
        ["integer", "text", "text"],
        ["1", "<null>", "<empty>", "<missing>"],
        ["2", "1", "<missing>", r"\x1b[2J[red]x"],
    ]


def test_the_console_previews_text_that_is_not_saved():
    found = asyncio.run(inspection.preview(Path("new.yaml"), config(jsonl_source(ODD_ROWS))))
    assert found.columns == [Column("a", "integer"), Column("b", "text"), Column("c", "text")]
    assert found.rows == [[None, "", MISSING], ["1", MISSING, r"\x1b[2J[red]x"]]


def test_the_console_is_given_the_childs_error():
    with pytest.raises(FaucetError, match=r"^gone\.csv does not exist"):
        asyncio.run(inspection.preview(Path("new.yaml"), config(("csv", {"path": "gone.csv"}))))


def test_a_cancelled_preview_kills_its_process(monkeypatch):
    children, spawn = [], asyncio.create_subprocess_exec

    async def recording(*arguments, **options):
        children.append(await spawn(*arguments, **options))
        return children[0]

    async def cancel():
        text = config(sqlite_source(f"{COUNTING} WHERE i < 0"))
        task = asyncio.create_task(inspection.preview(Path("new.yaml"), text))
        while not children:
            await asyncio.sleep(0.01)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    monkeypatch.setattr(asyncio, "create_subprocess_exec", recording)
    asyncio.run(cancel())
    assert children[0].returncode == -9


def test_a_query_without_end_is_not_sorted_or_read_past_the_limit():
    source = sqlite_source(COUNTING, incremental={"column": "i"}, shard={"key": "i", "count": 2})
    assert previewed(source, 3).records == [{"i": 1}, {"i": 2}, {"i": 3}]


def test_a_query_that_gives_nothing_in_time_is_stopped():
    with pytest.raises(FaucetError, match="did not give its first rows within"):
        previewed(sqlite_source(f"{COUNTING} WHERE i < 0"), timeout=0.2)


def test_the_limit_runs_across_files_and_later_ones_are_not_opened():
    for name, content in {"a": b"n\n1\n", "b": b"n\n2\n3\n4\n", "c": b"n,n\n\xff"}.items():
        Path(f"{name}.csv").write_bytes(content)
    found = previewed(("csv", {"path": "*.csv"}), 3)
    assert [record["n"] for record in found.records] == ["1", "2", "3"]
    assert (found.note, found.warnings) == ("3 rows from csv *.csv (a.csv, b.csv)", [])


def test_an_endless_source_ends_when_it_has_nothing_more(monkeypatch):
    monkeypatch.setattr(preview, "IDLE_WAIT", 0.1)
    found = previewed(jsonl_source('{"a": 1}\n', follow=True))
    assert found.records == [{"a": 1}]
    assert "nothing more came" in found.note


def test_a_source_with_no_inspection_module_is_previewed_too():
    assert len(previewed(("datagen", {}), 7).records) == 7


def test_parquet_columns_keep_their_types():
    pq.write_table(pa.table({"at": pa.array([0], pa.timestamp("s", "UTC")), "x": [1.5]}), "in.parquet")
    table = as_table(previewed(("parquet", {"source": {"type": "local_path", "path": "in.parquet"}})))
    assert [column.type for column in table.columns] == ["timestamptz", "float64"]
    assert table.rows == [["1970-01-01T00:00:00Z", "1.5"]]


def test_bad_records_are_warnings_and_a_file_of_them_is_not_read_whole():
    found = previewed(jsonl_source('{"a": 1}\n' + "oops\n" * 5000))
    assert found.records == [{"a": 1}]
    assert found.warnings[0].startswith("in.jsonl, line 2: ")
    assert found.warnings[-1].startswith("stopped after 10")


def test_json_lines_hold_no_secret_or_control_character_and_stay_json():
    secrets.register("p@ss/w?rd")
    record = {"site": "http://a", "mail": "b@c", "deep": [{"x": "is p@ss/w?rd"}], "odd": "\x9b\u202e"}
    line = as_json_line(record)
    assert line.isascii()
    assert json.loads(line) == record | {"deep": [{"x": "is ***"}]}


@pytest.mark.thorough
def test_flags_choose_a_backfills_window():
    Path("faucet.yaml").write_text(config(sqlite_source(WINDOWED), backfill={"window": "6h"}))
    done = faucet("preview", "--from", "2026-03-01", "--window", "1mo", "--timezone", "Europe/Paris")
    assert json.loads(done.stdout) == {
        "start": "2026-03-01T00:00:00+01:00",
        "stop": "2026-04-01T00:00:00+02:00",
    }
    assert "window 2026-03-01 to 2026-04-01 (Europe/Paris)" in done.stderr


def test_the_default_window_has_the_configs_length_and_starts_at_a_midnight():
    unit = chosen_clock(valid(config(sqlite_source(WINDOWED), backfill={"window": "6h"})))[0].unit
    assert (unit.start.hour, unit.end.hour) == (0, 6)


@pytest.mark.parametrize(
    ("query", "flags", "words"),
    [
        ("SELECT 1", {"start": "2026-01-01"}, "every window would show the same rows"),
        (WINDOWED, {"start": "soon"}, "from: 'soon' is not an ISO date"),
        (WINDOWED, {"window": "999999999w"}, "after the year 9999"),
    ],
)
def test_a_window_that_cannot_be_shown_is_refused(query, flags, words):
    with pytest.raises(FaucetError, match=words):
        chosen_clock(valid(config(sqlite_source(query))), **flags)

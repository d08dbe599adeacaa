import json
from pathlib import Path

from faucet_tui.control.runs import list_runs
from tests.support.configs import CSV_TO_JSONL
from tests.support.processes import faucet

FIELDS = ["time", "level", "pipeline", "run_id", "row", "message"]


def logged(*arguments):
    lines = [json.loads(line) for line in faucet(*arguments, "--log-format", "json").stderr.splitlines()]
    assert all(list(line) == FIELDS for line in lines)
    return lines


def test_every_line_on_stderr_is_an_object_that_names_its_run_and_row():
    Path("in.csv").write_text("id\n1\n")
    rows = (
        "matrix:\n- id: a\n- {id: b, source: {config: {path: lost.csv}}, sink: {config: {path: b.jsonl}}}\n"
    )
    Path("orders.yaml").write_text(CSV_TO_JSONL + rows)
    lines = logged("run", "orders.yaml")
    [run] = list_runs(Path("orders.yaml"))
    assert {(line["pipeline"], line["run_id"]) for line in lines} == {(run.pipeline, run.id)}
    assert "a" in {line["row"] for line in lines}
    assert lines[-1]["level"] == "error"
    assert "lost.csv" in lines[-1]["message"]


def test_an_error_of_several_lines_before_any_run_is_one_object():
    Path("orders.yaml").write_text("version: 1\npipelin: {}\n")
    [line] = logged("backfill", "orders.yaml", "--resume")
    assert (line["level"], line["run_id"]) == ("error", None)
    assert "\n" in line["message"]

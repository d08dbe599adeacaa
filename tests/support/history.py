"""Stored runs of orders.yaml."""

from pathlib import Path

from msgspec.structs import replace

from faucet_tui.control.records import Record, RunFiles
from tests.support.tabs import run_snapshot

REFUSED = {"state": "failed", "error": "the pipeline has changed", "remedies": ["--restart"]}


def store(id, ended, *, log=(), repairs=(), socket="", took=1, **progress):
    files = RunFiles.of(Path("orders.yaml"), id)
    files.make_folder()
    run = replace(
        run_snapshot(**progress), id=id, started_at=ended - took, taken_at=ended, repairs=list(repairs)
    )
    files.save_log(list(log))
    files.save(Record(socket=socket, snapshot=run))
    return run

"""A config's rows, run in this process."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from faucet_tui.config.loader import require_config
from faucet_tui.worker.matrix import Matrix, Overrides
from tests.support.processes import wait_until


def append(name, ids):
    with Path(f"{name}.jsonl").open("a") as file:
        file.writelines(json.dumps({"id": id_}) + "\n" for id_ in ids)


def written(name):
    return [json.loads(line)["id"] for line in Path(f"{name}.out").read_text().splitlines()]


def row(name, *depends_on, **source):
    """Copies NAME.jsonl to NAME.out."""
    return {
        "id": name,
        "depends_on": depends_on,
        "source": {"config": {"path": f"{name}.jsonl", **source}},
        "sink": {"config": {"path": f"{name}.out"}},
    }


def configure(*rows, pipeline=(), **execution):
    ends = {"source": {"type": "jsonl", "config": {}}, "sink": {"type": "jsonl", "config": {}}}
    config = {
        "pipeline": ends | dict(pipeline),
        "matrix": rows,
        "execution": {"max_concurrent": 4, **execution},
        "checkpoint": {"interval": "100ms"},
    }
    Path("p.json").write_text(json.dumps(config))
    return "p.json"


def matrix(*, dry_run=False, limit=None, **flags):
    loaded = require_config(Path("p.json"))
    overrides = Overrides(datetime.now(UTC), dry_run=dry_run, limit=limit)
    return Matrix(
        [overrides.pipeline(loaded.row(each.id)) for each in loaded.rows],
        {each.id: each.depends_on for each in loaded.rows},
        max_concurrent=loaded.execution.concurrency,
        stop_on_error=loaded.execution.on_error == "stop",
        **flags,
    )


@contextmanager
def running(**flags):
    """Stopped, and waited for, at the end."""
    work = matrix(**flags)
    thread = threading.Thread(target=work.run, daemon=True)
    thread.start()
    try:
        yield work
    finally:
        work.stop()
        wait_until(lambda: not thread.is_alive())


def run_until_written(count, **flags):
    with running(**flags) as work:
        wait_until(lambda: work.progress().rows_written == count)


def states(progress):
    return {each.id: each.state for each in progress.rows}


def reasons(progress):
    return {each.id: each.reason for each in progress.rows if each.reason}

"""Configs to preview and examine, and proof that nothing was changed."""

import json
import socket
from contextlib import contextmanager
from pathlib import Path

from faucet_tui.config.syntax.diagnostics import dotted
from faucet_tui.worker.inspection.doctor import run_checks
from faucet_tui.worker.inspection.preview import first_rows
from tests.support.configs import valid

STDOUT = ("stdout", {})


def config(source, sink=STDOUT, state=None, **more):
    """Each part is a type and its keys."""
    parts = {"source": source, "sink": sink, "state": state}
    pipeline = {role: {"type": part[0], "config": part[1]} for role, part in parts.items() if part}
    return json.dumps({"name": "orders", "pipeline": pipeline, **more}, indent=2)


def csv_source(text="id,name\n1,Ada\n2,Bo\n"):
    Path("in.csv").write_text(text)
    return "csv", {"path": "in.csv"}


def previewed(source, limit=10, **options):
    with untouched():
        return first_rows(valid(config(source)).sample_pipeline().source, limit, **options)


def examined(*parts, timeout=30, **more):
    with untouched():
        return run_checks(valid(config(*parts, **more)), timeout)


def having(outcome, checks):
    """The messages of the checks with that outcome, by the key that they point at."""
    return {
        dotted(check.keys).removeprefix("pipeline.").replace(".config", ""): check.message
        for check in checks
        if check.outcome == outcome
    }


def failure(checks, key):
    """The message of the one failure, which must be at `key`."""
    failures = having("failed", checks)
    assert list(failures) == [key], failures
    return failures[key]


@contextmanager
def untouched():
    def tree():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = tree()
    yield
    assert tree() == before


@contextmanager
def silent_server():
    """The address of a port that accepts connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"

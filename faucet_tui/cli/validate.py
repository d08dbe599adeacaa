"""`faucet-tui validate`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faucet_tui.cli.options import ConfigArgument
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import counted, printable

if TYPE_CHECKING:
    from faucet_tui.config.loaded import Loaded
    from faucet_tui.config.pipeline import Pipeline

_DIAGNOSTIC_FIELDS = ("severity", "code", "file", "line", "column", "path", "message")
_MOST_QUOTED = 100


def command(
    config: ConfigArgument = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Check a config and list every problem in it. Nothing is connected to or written."""
    from faucet_tui.config.loading import discover, load_config

    loaded = load_config(config or discover(None))
    print(json.dumps(_report(loaded), indent=2) if as_json else _text(loaded))
    if not loaded.valid:
        raise typer.Exit(1)


def _report(loaded: "Loaded") -> dict[str, Any]:
    pipelines = [loaded.sample_pipeline()] if loaded.valid else []
    return {
        "valid": loaded.valid,
        "mode": "matrix",
        "name": scrub(loaded.name) if loaded.valid else None,
        "row_count": len(pipelines),
        "roots": len(pipelines),
        "children": 0,
        "selection_active": False,
        "rows": [_row(each) for each in pipelines],
        "diagnostics": [
            {name: getattr(found, name) for name in _DIAGNOSTIC_FIELDS} for found in loaded.diagnostics
        ],
    }


def _row(pipeline: "Pipeline") -> dict[str, Any]:
    return {
        "id": pipeline.row,
        "source": pipeline.source.type_name,
        "sink": pipeline.sink.type_name,
        "role": "root",
        "parent_id": None,
        "parent_key": None,
        "depends_on": [],
        "delivery": "effectively-once (keyed upsert)" if pipeline.sink.idempotent else "at-least-once",
        "status": "active",
        "tags": [],
        "decision": None,
    }


def _text(loaded: "Loaded") -> str:
    from faucet_tui.config.diagnostics import ConfigFile
    from faucet_tui.config.excerpts import excerpt

    file = ConfigFile(loaded.path, loaded.text)
    lines = []
    for count, found in enumerate(loaded.diagnostics):
        lines.append(f"{found} [{found.code}]")
        if count < _MOST_QUOTED:
            lines.append(excerpt(file, found))
    return "\n".join([*filter(None, lines), printable(scrub(_verdict(loaded)))])


def _verdict(loaded: "Loaded") -> str:
    warnings = f", {counted(len(loaded.warnings), 'warning')}" if loaded.warnings else ""
    if not loaded.valid:
        return f"{loaded.path} is not valid: {counted(len(loaded.errors), 'error')}{warnings}"
    pipeline = loaded.sample_pipeline()
    return f"{loaded.path} is valid: {pipeline.source.type_name} → {pipeline.sink.type_name}{warnings}"

"""Arguments that several commands take."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from faucet_tui.core.errors import FaucetError

ConfigArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="CONFIG",
        help="The config file. Default: faucet.yaml, faucet.yml or faucet.json in this folder.",
        show_default=False,
    ),
]


class LogLevel(StrEnum):
    trace = "trace"
    debug = "debug"
    info = "info"
    warn = "warn"
    error = "error"


LogLevelOption = Annotated[LogLevel, typer.Option(case_sensitive=False, help="The least that is logged.")]


def start_logging(level: LogLevel) -> None:
    logging.getLogger("faucet_tui").setLevel("DEBUG" if level is LogLevel.trace else level.upper())


def config_of_runs(config: Path | None) -> Path:
    """The config whose runs are meant. It need not be valid, nor even still exist."""
    from faucet_tui.control.records import files_of_runs

    if config and (config.is_file() or files_of_runs(config)):
        return config
    from faucet_tui.config.loading import discover

    found = discover(config)
    if not found.is_file():
        raise FaucetError(f"{found}: no such file")
    return found

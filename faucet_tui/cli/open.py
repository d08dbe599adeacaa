"""`faucet-tui open`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from faucet_tui.cli.options import with_choices
from faucet_tui.config.resolve.choices import NO_CHOICES, Choices
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.startup import freeze_imports

_FIRST_CONFIG = "faucet.yaml"


@with_choices
def command(
    config: Annotated[
        Path | None,
        typer.Argument(
            metavar="CONFIG",
            help="A config, a new one to start, or a folder of them. Default: faucet.yaml, or this folder.",
            show_default=False,
        ),
    ] = None,
    *,
    choices: Choices,
) -> None:
    """Open the console, to edit, run, watch and backfill."""
    open_console(what_to_open(config), choices)


def what_to_open(named: Path | None) -> Path:
    """Resolves the argument to a config, a folder of configs, or the name of a new config."""
    from faucet_tui.config.loader import discover
    from faucet_tui.console.startup.config_picker import FolderScanner
    from faucet_tui.console.startup.name_dialog import NEW_SUFFIXES

    if named is None:
        try:
            return discover(None)
        except FaucetError:
            named = Path()
    if named.is_dir():
        first = named / _FIRST_CONFIG
        listing = FolderScanner(named).listing()
        return named if listing.configs or not listing.complete else first
    if not os.path.lexists(named):
        if not named.parent.is_dir():
            raise FaucetError(f"the folder {named.parent} does not exist; check the name, or make it first")
        if named.suffix.lower() not in NEW_SUFFIXES:
            raise FaucetError(f"{named} does not exist; to start a config, give it a name that ends in .yaml")
    return named


def require_terminal() -> None:
    # Textual reads keys from stdin and draws on stderr.
    if not (os.isatty(0) and os.isatty(2)):
        raise FaucetError(
            "the console needs a terminal (over ssh, add -t); scripts can use validate, run and status"
        )


def open_console(path: Path, choices: Choices = NO_CHOICES) -> None:
    """Runs the console, switching between configs and their folder's list, until the user quits."""
    require_terminal()

    import asyncio

    from faucet_tui.console.app import Console
    from faucet_tui.console.base_app import run_while_attached
    from faucet_tui.console.startup.config_picker import ConfigPicker
    from faucet_tui.console.themes import load_themes

    freeze_imports()
    last: Path | None = None
    following: Path | None = path.absolute()
    while following:
        app = (
            ConfigPicker(following, load_themes(), selected=last, choices=choices)
            if following.is_dir()
            else Console(following, load_themes(), new=not os.path.lexists(following), choices=choices)
        )
        before_exit = app.config.recovery.save_final if isinstance(app, Console) else None
        asyncio.run(run_while_attached(app, before_exit))
        if app.return_code:
            sys.exit(app.return_code)
        last, following = following, app.return_value

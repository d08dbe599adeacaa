"""`faucet-tui open`."""

import os
import sys
from pathlib import Path

from faucet_tui.cli.options import ConfigArgument
from faucet_tui.core.errors import FaucetError


def command(config: ConfigArgument = None) -> None:
    """Open the console, to edit, run, watch and backfill."""
    from faucet_tui.config.loading import discover

    open_console(discover(config))


def require_terminal() -> None:
    # Textual reads keys from stdin and draws on stderr.
    if not (os.isatty(0) and os.isatty(2)):
        raise FaucetError(
            "the console needs a terminal (over ssh, add -t); scripts can use validate, run and status"
        )


def open_console(config: Path) -> None:
    """Returns when the user quits."""
    require_terminal()

    import asyncio

    from faucet_tui.console.app import Console
    from faucet_tui.console.hangup import run_while_attached
    from faucet_tui.console.themes import load_themes

    console = Console(config.absolute(), load_themes())
    asyncio.run(run_while_attached(console))
    if console.return_code:
        sys.exit(console.return_code)

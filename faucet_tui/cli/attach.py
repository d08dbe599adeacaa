"""`faucet-tui attach`."""

import sys
from typing import Annotated

import typer

from faucet_tui.cli.open import require_terminal
from faucet_tui.core.startup import freeze_imports


def command(
    url: Annotated[
        str, typer.Argument(metavar="URL", help="Where it serves metrics, such as localhost:9090.")
    ],
) -> None:
    """Watch a faucet-tui, spate or faucet process by its metrics."""
    import asyncio

    from faucet_tui.control.remote.scraper import Endpoint

    endpoint = Endpoint(url)
    require_terminal()

    from faucet_tui.console.attach.app import AttachApp
    from faucet_tui.console.base_app import run_while_attached
    from faucet_tui.console.themes import load_themes

    freeze_imports()
    app = AttachApp(endpoint, load_themes())
    asyncio.run(run_while_attached(app))
    sys.exit(app.return_code)

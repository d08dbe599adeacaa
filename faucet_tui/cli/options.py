"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigArgument = Annotated[
    Path | None,
    typer.Argument(
        metavar="[CONFIG]",
        help="The config file. Default: faucet.yaml, faucet.yml or faucet.json in this folder.",
        show_default=False,
    ),
]

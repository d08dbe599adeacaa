import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import printable

_FIRST_SAMPLE = Path("stream.yaml")


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the samples go.")] = Path(
        "faucet-demo"
    ),
) -> None:
    """Write the sample configs and their data, and open the console on a running pipeline."""
    from faucet_tui.cli.open import open_console
    from faucet_tui.cli.samples import write_samples
    from faucet_tui.control.launch import launch
    from faucet_tui.control.runs import list_runs

    write_samples(folder)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise FaucetError(f"the samples are in {folder}, but the console needs a terminal")
    os.chdir(folder)
    if not any(run.progress.live for run in list_runs(_FIRST_SAMPLE)):
        launch(_FIRST_SAMPLE, "run")
    open_console(_FIRST_SAMPLE)
    print(printable(f"There are more samples: cd {shlex.quote(str(folder))} && faucet-tui open stall.yaml"))

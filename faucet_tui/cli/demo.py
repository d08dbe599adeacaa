"""`faucet-tui demo`."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from faucet_tui.core.text import printable

_FIRST_SAMPLE = Path("stream.yaml")


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the samples go.")] = Path(
        "faucet-demo"
    ),
) -> None:
    """Write the samples, and open the console on a running one."""
    from faucet_tui.cli.open import open_console, require_terminal
    from faucet_tui.cli.samples import write_samples
    from faucet_tui.control.launch import launch
    from faucet_tui.control.runs import list_runs

    write_samples(folder)
    require_terminal()
    # `make demo` runs it from an environment that is not activated.
    program = "faucet-tui" if shutil.which("faucet-tui") else f"{shlex.quote(sys.executable)} -m faucet_tui"
    os.chdir(folder)
    if not any(run.progress.live for run in list_runs(_FIRST_SAMPLE)):
        launch(_FIRST_SAMPLE, "run")
    open_console(_FIRST_SAMPLE)
    print(printable(f"There are more samples: cd {shlex.quote(str(folder))} && {program} open ."))

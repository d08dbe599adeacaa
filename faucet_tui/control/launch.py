"""Starting a worker that outlives whoever started it."""

import os
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

from faucet_tui.config.resolve.choices import NO_CHOICES, Choices
from faucet_tui.control.child import command_line, error_message
from faucet_tui.control.messages import RunKind
from faucet_tui.control.records import RUN_ID_VARIABLE, RunFiles, new_run_id
from faucet_tui.core.errors import FaucetError, explain

_START_WAIT = 60.0
_GLANCE = 0.02


def launch(config: Path, kind: RunKind, flags: Sequence[str] = (), choices: Choices = NO_CHOICES) -> str:
    """Start the command that a person would type, detached, and return its run's id once it has one."""
    files = RunFiles.of(config, new_run_id())
    try:
        files.make_folder()
        with files.path("out").open("wb") as out, files.path("err").open("wb") as err:
            worker = subprocess.Popen(
                command_line(kind, flags, config, choices),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env={**os.environ, **choices.environment(), RUN_ID_VARIABLE: files.id},
                start_new_session=True,
            )
    except OSError as error:
        raise FaucetError(f"cannot start the worker: {explain(error)}") from error
    reaper = threading.Thread(target=worker.wait, daemon=True)
    reaper.start()
    for _ in range(int(_START_WAIT / _GLANCE)):
        reaper.join(_GLANCE)
        ended = not reaper.is_alive()
        if files.path("json").exists():
            return files.id
        if ended:
            words = error_message(files.path("err").read_bytes())
            files.path("err").unlink()
            files.path("out").unlink()
            raise FaucetError(words or f"the worker ended at once, with status {worker.returncode}")
    raise FaucetError(f"the worker (process {worker.pid}) has not reported after {_START_WAIT:.0f}s")


def output_path(config: Path, run_id: str) -> Path:
    """Where a launched run's standard output goes."""
    return RunFiles.of(config, run_id).path("out")

"""Handing the terminal to the user's own editor."""

import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from faucet_tui.core.errors import FaucetError, explain


def editor_command() -> list[str]:
    """Blocks. Raises FaucetError unless $VISUAL or $EDITOR names a program that exists."""
    name = next((name for name in ("VISUAL", "EDITOR") if os.environ.get(name, "").strip()), None)
    if name is None:
        raise FaucetError("Neither $VISUAL nor $EDITOR is set. Set one and reopen, as in: export EDITOR=vi")
    try:
        command = shlex.split(os.environ[name])
    except ValueError as error:
        raise FaucetError(f"${name} is not a command: {str(error).lower()}. Check its quotes.") from None
    if shutil.which(command[0]) is None:
        raise FaucetError(f"${name} names {command[0]!r}, which is not a program on your PATH.")
    return command


def run_editor(app: App[Any], command: list[str], path: Path) -> None:
    """Holds the event loop on purpose: nothing may draw while another program has the terminal."""
    # ctrl+c there reaches the console too.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with app.suspend():
            trouble = _run([*command, str(path.absolute())])
    except SuspendNotSupported:
        trouble = "This terminal cannot be handed to another program."
    finally:
        signal.signal(signal.SIGINT, interrupt)
    if trouble:
        raise FaucetError(trouble)


def _run(command: list[str]) -> str | None:
    """What went wrong. Raised inside `suspend`, it would leave the console suspended."""
    try:
        status = subprocess.run(command, check=False).returncode
    except OSError as error:
        return f"{command[0]} did not start: {explain(error)}"
    return f"{command[0]} ended with status {status}." if status else None

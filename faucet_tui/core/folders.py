"""The user's own folders. FAUCET_TUI_HOME moves them all."""

import os
from pathlib import Path

import platformdirs

_APP = "faucet-tui"


def config_folder() -> Path:
    """What the user chooses: themes and preferences."""
    home = os.environ.get("FAUCET_TUI_HOME")
    return Path(home, "config") if home else platformdirs.user_config_path(_APP)


def state_folder() -> Path:
    """What the program remembers: the records of runs."""
    home = os.environ.get("FAUCET_TUI_HOME")
    return Path(home, "state") if home else platformdirs.user_state_path(_APP)

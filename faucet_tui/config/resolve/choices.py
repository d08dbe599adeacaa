"""Carries the command line's choices for loading a config: its profile, params and variables."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from faucet_tui.core.errors import FaucetError

PROFILE_VARIABLE = "FAUCET_PROFILE"
_CHOICES_VARIABLE = "FAUCET_TUI_CHOICES"


@dataclass(frozen=True)
class Choices:
    """Holds the values of `--profile`, `--param`, `--param-env`, `--env-file` and `--no-env-file`."""

    profile: str | None = None
    params: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    env_file: Path | None = None
    no_env_file: bool = False
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The values of `--param-env`. They override the environment, for tokens only."""

    @property
    def dotenv(self) -> Path | None:
        """Names the file that variables are read from, which need not exist."""
        return None if self.no_env_file else self.env_file or Path(".env")

    def flags(self) -> list[str]:
        """Lists the flags that, together with `environment`, give a child process the same choices."""
        named = {"profile": self.profile, "env-file": self.env_file}
        flags = [f"--{flag}={value}" for flag, value in named.items() if value]
        return flags + ["--no-env-file"] * self.no_env_file

    def environment(self) -> dict[str, str]:
        """Packs the values into a variable: they may be secret, and anyone can read a process's arguments."""
        if not (self.params or self.variables):
            return {}
        return {_CHOICES_VARIABLE: json.dumps([dict(self.params), dict(self.variables)])}


NO_CHOICES = Choices()


def inherited_choices() -> Choices:
    """Reads the params and variables that this process's parent put in its environment."""
    try:
        params, variables = json.loads(os.environ.get(_CHOICES_VARIABLE) or "[{}, {}]")
        return Choices(params=dict(params), variables=dict(variables))
    except (ValueError, TypeError):
        raise FaucetError(f"{_CHOICES_VARIABLE} is for faucet-tui's own use; unset it") from None

"""What the command line chooses about a config: its profile, its params and its variables."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from faucet_tui.core.errors import FaucetError

PROFILE_VARIABLE = "FAUCET_PROFILE"
_HANDED_ON = "FAUCET_TUI_CHOICES"


@dataclass(frozen=True)
class Choices:
    profile: str | None = None
    params: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    env_file: Path | None = None
    no_env_file: bool = False
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """They win over the environment, for tokens only."""

    @property
    def dotenv(self) -> Path | None:
        """The file that variables are read from, which need not exist."""
        return None if self.no_env_file else self.env_file or Path(".env")

    def flags(self) -> list[str]:
        """With `environment`, what makes a child process choose the same."""
        named = {"profile": self.profile, "env-file": self.env_file}
        flags = [f"--{flag}={value}" for flag, value in named.items() if value]
        return flags + ["--no-env-file"] * self.no_env_file

    def environment(self) -> dict[str, str]:
        """Values may be secret, and anyone on the machine can read a process's arguments."""
        if not (self.params or self.variables):
            return {}
        return {_HANDED_ON: json.dumps([dict(self.params), dict(self.variables)])}


NO_CHOICES = Choices()


def inherited_choices() -> Choices:
    """The values that this process's parent put in its environment."""
    try:
        params, variables = json.loads(os.environ.get(_HANDED_ON) or "[{}, {}]")
        return Choices(params=dict(params), variables=dict(variables))
    except (ValueError, TypeError):
        raise FaucetError(f"{_HANDED_ON} is for faucet-tui's own use; unset it") from None

"""A config as it was at the launch, so that an edit cannot change a backfill under way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from faucet_tui.config.choices import Choices
from faucet_tui.config.loading import Loaded, load_config


@dataclass(frozen=True, slots=True)
class Recipe:
    """Its tokens are resolved where it is loaded. The only values that it carries are the command line's."""

    path: Path
    text: str = field(repr=False)
    files: Mapping[Path, str] = field(repr=False, hash=False)
    choices: Choices
    row: str
    into: str | None

    @classmethod
    def of(cls, loaded: Loaded) -> Self:
        return cls(loaded.path, loaded.text, dict(loaded.files), loaded.choices, loaded.row_id, loaded.into)

    def load(self) -> Loaded:
        """It may not be valid here, where the variables may be others."""
        loaded = load_config(self.path, self.text, self.choices, self.files)
        return loaded.row(self.row, self.into) if loaded.valid else loaded

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from faucet_tui.core.blocks import Block, PathText, Severity
from faucet_tui.core.loading import load
from faucet_tui.state.database import Database


class StateConfig(Block):
    type_name: ClassVar[str]
    implementation: ClassVar[str]

    def open(self) -> Database:
        """Connect, creating or migrating the store as needed."""
        database: Database = load(self.implementation)(self)
        return database

    def exists(self) -> bool:
        """False when nothing can have been stored yet, so that a mere look need not create the store."""
        return True


class FileStateConfig(StateConfig):
    """Keeps state in a SQLite database in a folder."""

    type_name = "file"
    implementation = "faucet_tui.state.sqlite:open_file"
    unsupported: ClassVar[Mapping[str, Severity]] = {"encryption": "error"}

    path: PathText = "./.faucet-state"
    """The folder, which is created."""

    @property
    def database_path(self) -> Path:
        return Path(self.path) / "state.db"

    def exists(self) -> bool:
        return self.database_path.exists()


class MemoryStateConfig(StateConfig):
    """Keeps state only while the process lives, so nothing resumes."""

    type_name = "memory"
    implementation = "faucet_tui.state.sqlite:open_memory"

    def exists(self) -> bool:
        return False


STATE_MODELS: Mapping[str, type[StateConfig]] = {
    model.type_name: model for model in (FileStateConfig, MemoryStateConfig)
}

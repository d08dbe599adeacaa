from typing import Annotated

from faucet_tui.plugin import Mark, SinkConfig, SourceConfig


class ShelfSourceConfig(SourceConfig):
    """Reads the files on a shelf."""

    type_name = "shelf"
    implementation = "shelf.connector:ShelfSource"

    folder: Annotated[str, Mark.PATH]
    """Where the files are."""

    def describe(self):
        return f"shelf {self.folder}"


class ShelfSinkConfig(SinkConfig):
    """Puts each write on a shelf, as a file of its own."""

    type_name = "shelf"
    implementation = "shelf.connector:ShelfSink"

    folder: Annotated[str, Mark.PATH]
    """Where the files go."""

    def describe(self):
        return f"shelf {self.folder}"

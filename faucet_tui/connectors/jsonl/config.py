from typing import Annotated

from pydantic import Field

from faucet_tui.connectors.files.config import FileSinkConfig, FileSourceConfig
from faucet_tui.core.blocks import PathText


class JsonlSourceConfig(FileSourceConfig):
    """Reads files of one JSON object a line."""

    type_name = "jsonl"
    implementation = "faucet_tui.connectors.jsonl.source:JsonlSource"

    path: Annotated[PathText, Field(examples=["./orders.jsonl"])]
    """A file, or a glob such as `data/*.jsonl`. Each file is one partition."""


class JsonlSinkConfig(FileSinkConfig):
    """Writes a file of one JSON object a line."""

    type_name = "jsonl"
    implementation = "faucet_tui.connectors.jsonl.sink:JsonlSink"

    path: Annotated[PathText, Field(examples=["./out/orders.jsonl"])]
    """The file to write. Its folder is created."""

    pretty: bool = False
    """Indent each object over several lines."""

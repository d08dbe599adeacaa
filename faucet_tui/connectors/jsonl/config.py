from faucet_tui.connectors.files.config import FileSinkConfig, FileSourceConfig


class JsonlSourceConfig(FileSourceConfig):
    """Reads files of one JSON object a line."""

    type_name = "jsonl"
    implementation = "faucet_tui.connectors.jsonl.source:JsonlSource"


class JsonlSinkConfig(FileSinkConfig):
    """Writes a file of one JSON object a line."""

    type_name = "jsonl"
    implementation = "faucet_tui.connectors.jsonl.sink:JsonlSink"

    pretty: bool = False
    """Indent each object over several lines."""

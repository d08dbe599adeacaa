"""Reads delimited text files."""

from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.connectors.csv.decoder import CsvDecoder
from faucet_tui.connectors.files.decoder import Decoder
from faucet_tui.connectors.files.source import FileSource


class CsvSource(FileSource):
    def __init__(self, config: CsvSourceConfig) -> None:
        super().__init__(config)
        self._config = config

    def decoder(self, path: str) -> Decoder:
        return CsvDecoder(path, self._config)

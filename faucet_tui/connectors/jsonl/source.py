"""Reads files of one JSON object a line."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from faucet_tui.connectors.files.decoder import Decoder, Piece, whole_lines
from faucet_tui.connectors.files.source import FileSource
from faucet_tui.connectors.jsonl.config import JsonlSourceConfig
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.source import BadRecord


class JsonlSource(FileSource):
    def __init__(self, config: JsonlSourceConfig) -> None:
        super().__init__(config)
        self._batch_size = config.batch_size

    def decoder(self, path: str) -> Decoder:
        return JsonlDecoder(path, self._batch_size)


class JsonlDecoder(Decoder):
    def begin(self, text: bytes, *, final: bool) -> int | None:
        if text.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise FaucetError(
                f"{self._path} has the UTF-16 encoding; save it as UTF-8, which JSON lines must be"
            )
        return super().begin(text, final=final)

    def cut(self, text: bytes, line: int, *, final: bool) -> Piece | None:
        size = whole_lines(text, final=final)
        if self._batch_size and (full := re.match(rb"(?>(?:[^\r\n]*+\r?\n?){%d})" % self._batch_size, text)):
            size = min(size, full.end())
        if not size:
            return None
        block = text[:size]
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        batch, bad = JsonBatch.from_block(block)
        return Piece(size, batch, [BadRecord(self.place(line + at), reason, raw) for at, reason, raw in bad])

"""Reads files of one JSON object a line."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from faucet_tui.connectors.files.decoder import (
    MOST_PARSED_SINGLY,
    Decoder,
    Piece,
    whole_lines,
    wrong_encoding,
)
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
        return JsonlDecoder(path, self._batch_size, self._encoding)


class JsonlDecoder(Decoder):
    def __init__(self, path: str, batch_size: int | None, encoding: str | None = None) -> None:
        """Takes None for `encoding` where the source has no such key."""
        super().__init__(path, batch_size)
        self._advice = wrong_encoding(encoding) if encoding else "its encoding is not UTF-8; save it as UTF-8"

    def begin(self, text: bytes, *, final: bool) -> int | None:
        if text.startswith((BOM_UTF16_LE, BOM_UTF16_BE, b"{\0", b"\0{")):
            raise FaucetError(f"{self._path} looks like UTF-16: {self._advice}")
        return super().begin(text, final=final)

    def cut(self, text: bytes, line: int, *, final: bool) -> Piece | None:
        size = whole_lines(text, final=final)
        most = self._batch_size or (None if _looks_like_json(text) else MOST_PARSED_SINGLY)
        if most and (full := re.match(rb"(?>(?:[^\r\n]*+\r?\n?){%d})" % most, text)):
            size = min(size, full.end())
        if not size:
            return None
        block = text[:size]
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        batch, bad = JsonBatch.from_block(block)
        faults = [BadRecord(self.place(line + at), self._reason(reason), raw) for at, reason, raw in bad]
        return Piece(size, batch, faults)

    def _reason(self, fault: str) -> str:
        return self._advice if "not UTF-8" in fault else fault


def _looks_like_json(text: bytes) -> bool:
    return text[:100].lstrip().startswith(b"{")

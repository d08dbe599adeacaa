"""Writes a JSON object a line, or indented over several."""

import codecs
import json
import re
from collections.abc import Sequence

import msgspec

from faucet_tui.connectors.files.append import LONGEST_TORN_RECORD, Unchecked
from faucet_tui.connectors.files.compression import Bytes, DamagedError, pack
from faucet_tui.connectors.files.sink import FileSink
from faucet_tui.connectors.jsonl.config import JsonlSinkConfig
from faucet_tui.core.sizes import KIB, format_size
from faucet_tui.data.batch import Batch

# What is left of a record that was cut: part of one line, or the indented lines under a lone brace.
_UNFINISHED = re.compile(rb"\{[^\n]*+|\{\r?\n(?: [^\n]*+\n?)*")
_ANY_JSON = json.JSONDecoder(parse_int=str, strict=False)


class JsonlSink(FileSink[Bytes]):
    def __init__(self, config: JsonlSinkConfig) -> None:
        super().__init__(config)
        self._pretty = config.pretty

    def prepare(self, batch: Batch) -> Bytes:
        return pack(indented(batch) if self._pretty else batch.json_lines(), self._codec)

    def chunks(self, payloads: Sequence[Bytes]) -> Sequence[Bytes]:
        return payloads

    def whole_length(self, end: Unchecked) -> int:
        last = _from_last_record(end)
        if b"\0" in last.rstrip(b"\0"):
            raise DamagedError("it is not UTF-8 text")
        # A power cut can leave zeros in place of what was never synced.
        written = last.rstrip(b"\0")
        torn = _UNFINISHED.fullmatch(written) and not _begins_whole(written)
        return end.size - len(last) + (0 if torn else len(written))


def indented(batch: Batch) -> bytes:
    """Encodes the batch as JSON objects that each take several lines. Numbers keep their digits."""
    lines = bytes(batch.json_lines()).split(b"\n")[:-1]
    return b"".join([msgspec.json.format(line, indent=2) + b"\n" for line in lines])


def _from_last_record(end: Unchecked) -> bytes:
    """Reads from the last line that starts with a brace, which only a record's first line does."""
    length = 64 * KIB
    while True:
        start = end.file.seek(max(end.start, end.size - length))
        tail = end.file.read(end.size - start)
        if (found := tail.rfind(b"\n{")) >= 0:
            return tail[found + 1 :]
        if start == end.start:
            return tail.removeprefix(codecs.BOM_UTF8)
        if length >= LONGEST_TORN_RECORD:
            raise DamagedError(f"no JSON object begins in its last {format_size(length)}")
        length *= 4


def _begins_whole(text: bytes) -> bool:
    try:
        _ANY_JSON.raw_decode(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True

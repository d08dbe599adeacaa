"""Turns one object's content into batches, in each text format."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from faucet_tui.connectors.files.content import Window
from faucet_tui.connectors.files.cursor import Windows
from faucet_tui.connectors.files.decoder import RECORD_LIMIT
from faucet_tui.connectors.jsonl.source import JsonlDecoder
from faucet_tui.connectors.s3.content import Content
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB, format_size
from faucet_tui.data.batch import BATCH_BYTES, Batch
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.lines import count_lines
from faucet_tui.data.source import BadRecord
from faucet_tui.data.values import UNREADABLE, why_unreadable

ARRAY_LIMIT = 64 * MIB


class Place(NamedTuple):
    done: int = 0
    """Lines, or records, that lie behind."""
    offset: int = 0
    """Bytes of JSON lines that lie behind."""
    left: int = 0
    """Bytes of the object itself that lie ahead. An estimate if it is compressed or an array."""


Step = tuple[Batch | None, Sequence[BadRecord], Place]


def _json_lines(content: Content, start: Place, batch_size: int | None) -> Iterator[Step]:
    advice = "look for missing line breaks, or set `file_format` to what it is"
    windows = Windows(JsonlDecoder(content.url, batch_size), RECORD_LIMIT, advice)
    line, offset, text = start.done, start.offset, b""

    def read(size: int) -> Window:
        nonlocal text
        text += content.read(size + 1 - len(text))
        return Window(text[:size], len(text) <= size)

    content.skip(offset)
    if offset == 0:
        offset = windows.begin(read, growing=False)[1] or 0
        text = text[offset:]
    while piece := windows.cut(read, line + 1, growing=False)[1]:
        line += count_lines(text, piece.size) + (text[piece.size - 1] not in b"\r\n")
        offset += piece.size
        text = text[piece.size :]
        yield piece.batch, piece.bad, Place(line, offset, content.size - content.stored_before(offset))


def _json_array(content: Content, start: Place, batch_size: int | None) -> Iterator[Step]:
    items = _items(content)
    done = start.done
    while done < len(items):
        first, block = done, bytearray()
        while done < len(items) and len(block) < BATCH_BYTES and done - first < (batch_size or len(items)):
            block += msgspec.json.format(items[done], indent=-1) + b"\n"
            done += 1
        batch, faults = JsonBatch.from_block(bytes(block))
        bad = [BadRecord(f"{content.url}, record {first + at + 1:,}", why, raw) for at, why, raw in faults]
        yield batch, bad, Place(done, left=content.size * (len(items) - done) // len(items))


def _items(content: Content) -> list[msgspec.Raw]:
    text = _whole(content, ARRAY_LIMIT, "json_array").removeprefix(BOM_UTF8)
    try:
        return msgspec.json.decode(text, type=list[msgspec.Raw]) if text.strip() else []
    except msgspec.ValidationError:
        raise FaucetError(f"{content.url} is not a JSON array; set `file_format` to what it is") from None
    except UNREADABLE as error:
        raise FaucetError(
            f"{content.url}: {why_unreadable(error)}; mend it, or check `file_format`"
        ) from None


def _raw_text(content: Content, start: Place, batch_size: int | None) -> Iterator[Step]:
    if start.done:
        return
    whole = _whole(content, RECORD_LIMIT, "raw_text")
    try:
        record = {"key": content.key, "content": whole.decode("utf-8-sig")}
    except UnicodeDecodeError:
        text = whole.decode(errors="backslashreplace")
        yield None, [BadRecord(content.url, "it is not UTF-8 text", text)], Place(1)
    else:
        yield JsonBatch.from_records([record]), (), Place(1)


def _whole(content: Content, limit: int, form: str) -> bytes:
    if content.size > limit or len(whole := content.read(limit + 1)) > limit:
        raise FaucetError(
            f"{content.url} holds more than {format_size(limit)}, the limit for {form}; "
            "split it, or store it as JSON lines"
        )
    return whole


STEPS: Mapping[str, Callable[[Content, Place, int | None], Iterator[Step]]] = {
    "json_lines": _json_lines,
    "json_array": _json_array,
    "raw_text": _raw_text,
}

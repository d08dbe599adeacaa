"""The envelopes in a dead-letter sink, read without changing it, while a run may be adding more."""

import fcntl
import io
import os
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.files.members import Codec, DamagedError, unpacked, whole_members
from faucet_tui.connectors.jsonl.config import JsonlSinkConfig
from faucet_tui.connectors.sql.text import quote
from faucet_tui.connectors.sqlite.config import SqliteSinkConfig
from faucet_tui.connectors.sqlite.connection import Connection
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB
from faucet_tui.data.configs import SinkConfig
from faucet_tui.data.values import DECODER, UNREADABLE, why_unreadable

Stored = tuple[str, Any]
"""Where an envelope is, in words, and what it holds."""


def stored_in(sink: SinkConfig, notes: list[str]) -> Iterator[Stored]:
    """In the order written. There are none if the file or table has not been made."""
    if isinstance(sink, SqliteSinkConfig):
        return _in_table(sink)
    if isinstance(sink, JsonlSinkConfig) and (Path(sink.path).is_file() or not Path(sink.path).exists()):
        return _in_file(sink, notes)
    raise FaucetError(
        f"the dead letters are in {sink.describe()}, and only a jsonl file or a sqlite table can be "
        "read back; look at them there, or export them as JSON lines and point dlq.sink at that file"
    )


def _in_file(sink: JsonlSinkConfig, notes: list[str]) -> Iterator[Stored]:
    if not Path(sink.path).exists():
        return
    with _snapshot(Path(sink.path), codec(sink.path, sink.compression), notes) as content:
        for line, text in _objects(content):
            try:
                yield f"{sink.path}, line {line:,}", DECODER.decode(text)
            except UNREADABLE as error:
                if text.endswith((b"\n", b"\r")):
                    raise FaucetError(
                        f"{sink.path}, line {line:,} is not JSON ({why_unreadable(error)}); mend that line"
                    ) from None
                notes.append(_torn(sink.path))


@contextmanager
def _snapshot(path: Path, packing: Codec | None, notes: list[str]) -> Iterator[BinaryIO]:
    """A private copy, so that neither a run nor an editor changes what is being read."""
    with path.open("rb") as file, tempfile.TemporaryFile() as copy:
        # A run holds the lock while it appends, so this length is between two of its writes.
        fcntl.flock(file, fcntl.LOCK_SH)
        size = os.fstat(file.fileno()).st_size
        fcntl.flock(file, fcntl.LOCK_UN)
        while block := file.read(min(MIB, size - copy.tell())):
            copy.write(block)
        try:
            end = whole_members(copy, 0, size, packing)[1] if packing else size
        except DamagedError as error:
            raise FaucetError(f"cannot read {path}: {error}; check the dlq's `compression`") from None
        if end < size:
            notes.append(_torn(str(path)))
        copy.truncate(end)
        with unpacked(copy, 0, packing) if end else io.BytesIO() as content:
            yield content


def _objects(content: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each is one line, or under `pretty` all from a lone opening brace to the next closing one."""
    lines = enumerate((part for line in content for part in line.splitlines(keepends=True)), start=1)
    for number, line in lines:
        parts = [line.removeprefix(BOM_UTF8)]
        if parts[0].rstrip() == b"{":
            while parts[-1].rstrip() != b"}" and (following := next(lines, None)):
                parts.append(following[1])
        if parts[0].strip():
            yield number, b"".join(parts)


def _torn(path: str) -> str:
    return f"{path} ends in part of a letter, which is left out; a run that was killed writes it again"


def _in_table(sink: SqliteSinkConfig) -> Iterator[Stored]:
    if not sink.path.exists():
        return
    with closing(Connection.for_reading(sink.path)) as connection:
        ask, name = connection.sql.execute, sink.table_name
        if not connection.attempt(lambda: ask("SELECT 1 FROM pragma_table_info(?)", [name]).fetchall()):
            return
        cursor = connection.attempt(lambda: ask(f"SELECT rowid, * FROM {quote(name)} ORDER BY rowid"))
        columns = [column[0].lower() for column in cursor.description[1:]]
        while rows := connection.attempt(lambda: cursor.fetchmany(1000)):
            for rowid, *values in rows:
                cells = dict(zip(columns, values, strict=True))
                yield f"{sink.describe()}, rowid {rowid}", _envelope(cells, sink.json_column)


def _envelope(cells: dict[str, Any], json_column: str | None) -> Any:
    if json_column:
        return _nested(cells.get(json_column.lower()))
    payload = () if cells.get("payload_form") == "text" else ("payload",)
    nested = ("error", "position", "payload_types", *payload)
    return {
        name: _nested(cell) if name in nested else cell for name, cell in cells.items() if cell is not None
    }


def _nested(cell: Any) -> Any:
    with suppress(*UNREADABLE, TypeError):
        return DECODER.decode(cell)
    return cell

"""Reads a matrix row's dead letters, each with an id and the outcome of its replay."""

import fcntl
import hashlib
import io
import os
import tempfile
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec.structs import replace

from faucet_tui.config.loader import Config
from faucet_tui.connectors.files.compression import Codec, DamagedError, unpacked, whole_members
from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.jsonl.config import JsonlSinkConfig
from faucet_tui.connectors.sql.dialects.config import SqliteSinkConfig
from faucet_tui.connectors.sql.dialects.sqlite import Sqlite
from faucet_tui.control.dead_letters import DeadLetter, DeadLetterListing
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.secrets import scrub
from faucet_tui.core.sizes import MIB
from faucet_tui.core.text import counted
from faucet_tui.data.configs import SinkConfig
from faucet_tui.data.dead_letters import FORMAT, SCHEMA_FIELD, Form
from faucet_tui.data.values import DECODER, UNREADABLE, json_text, why_unreadable
from faucet_tui.state.replays import Replay, Replays

Stored = tuple[str, Any]
"""An envelope's location, for messages, and its content."""

_ID_LENGTH = 16


def read_envelopes(sink: SinkConfig, notes: list[str]) -> Iterator[Stored]:
    """Reads the envelopes in the order written. There are none if the file or table does not exist."""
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
                        f"{sink.path}, line {line:,} is not JSON ({why_unreadable(error)}); fix that line"
                    ) from None
                notes.append(_truncated_note(sink.path))


@contextmanager
def _snapshot(path: Path, compression: Codec | None, notes: list[str]) -> Iterator[BinaryIO]:
    """Opens a private copy of the file, so that neither a run nor an editor changes what is being read."""
    with path.open("rb") as file, tempfile.TemporaryFile() as copy:
        # A run holds the lock while it appends, so this length is between two of its writes.
        fcntl.flock(file, fcntl.LOCK_SH)
        size = os.fstat(file.fileno()).st_size
        fcntl.flock(file, fcntl.LOCK_UN)
        while block := file.read(min(MIB, size - copy.tell())):
            copy.write(block)
        try:
            end = whole_members(copy, 0, size, compression)[1] if compression else size
        except DamagedError as error:
            raise FaucetError(f"cannot read {path}: {error}; check the dlq's `compression`") from None
        if end < size:
            notes.append(_truncated_note(str(path)))
        copy.truncate(end)
        with unpacked(copy, 0, compression) if end else io.BytesIO() as content:
            yield content


def _objects(content: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Splits the file into objects: a line each, or under `pretty` from a lone brace to the closing one."""
    lines = enumerate((part for line in content for part in line.splitlines(keepends=True)), start=1)
    for number, line in lines:
        parts = [line.removeprefix(BOM_UTF8)]
        if parts[0].rstrip() == b"{":
            while parts[-1].rstrip() != b"}" and (following := next(lines, None)):
                parts.append(following[1])
        if parts[0].strip():
            yield number, b"".join(parts)


def _truncated_note(path: str) -> str:
    return f"{path} ends in part of a dead letter, which is left out; a run that was killed writes it again"


def _in_table(sink: SqliteSinkConfig) -> Iterator[Stored]:
    with closing(Sqlite(sink)) as sqlite:
        if not sqlite.exists:
            return
        with sqlite.session():
            if not (table := sqlite.describe_table(sink)).columns:
                return
            cursor = sqlite.run(f"SELECT rowid, * FROM {table.name} ORDER BY rowid")
        columns = [column[0].lower() for column in cursor.description[1:]]
        while True:
            with sqlite.session():
                rows = cursor.fetchmany(1000)
            if not rows:
                return
            for rowid, *values in rows:
                cells = dict(zip(columns, values, strict=True))
                yield f"{sink.describe()}, rowid {rowid}", _envelope(cells, sink.json_column)


def _envelope(cells: dict[str, Any], json_column: str | None) -> Any:
    if json_column:
        return _nested(cells.get(json_column.lower()))
    payload = () if cells.get("payload_form") == "text" else ("payload",)
    nested = ("error", "position", "payload_types", SCHEMA_FIELD, *payload)
    return {
        name: _nested(cell) if name in nested else cell for name, cell in cells.items() if cell is not None
    }


def _nested(cell: Any) -> Any:
    with suppress(*UNREADABLE, TypeError):
        return DECODER.decode(cell)
    return cell


class _Error(msgspec.Struct):
    message: str


class _Envelope(msgspec.Struct):
    """Validates a stored dead letter. The defaults are for faucet-stream's, which are always transformed."""

    error: _Error
    ts_ms: int
    payload: Any = ""
    reason: str = "partial"
    pipeline: str = ""
    row: str = ""
    record_index: int | None = None
    partition: str | None = None
    position: Any = None
    payload_form: Form = "transformed"
    payload_types: dict[str, str] | None = None
    payload_schema: dict[str, Any] | None = None
    into: str | None = None
    nonce: str | None = None


@dataclass(frozen=True, slots=True)
class DeadLetterFilter:
    """Selects dead letters by id and by reason. With neither, it selects all."""

    ids: Sequence[str] = ()
    reasons: Sequence[str] = ()

    def matches(self, dead_letter: DeadLetter) -> bool:
        return (not self.ids or dead_letter.id in self.ids) and (
            not self.reasons or dead_letter.reason in self.reasons
        )


def rows_with_dlq(loaded: Config, row: str | None, into: str | None = None) -> list[Config]:
    asked = [loaded.row(row_id, into) for row_id in ([row] if row else [each.id for each in loaded.rows])]
    if rows := [each for each in asked if each.selected.dlq]:
        return rows
    raise FaucetError(
        f"{f'matrix row {row} of ' if row else ''}{loaded.path} has no dlq, so it keeps no dead letters; "
        "add pipeline.dlq with a sink"
    )


def dead_letters_of(row: Config, notes: list[str]) -> Iterator[DeadLetter]:
    """Yields a matrix row's dead letters in the order written. Raises FaucetError at an invalid one."""
    dlq = row.selected.dlq
    assert dlq
    stored, replays = read_envelopes(dlq.sink, notes), _replays(row)
    name, row_ids = scrub(row.name), [each.id for each in row.rows]
    duplicates: Counter[str] = Counter()
    foreign: Counter[str] = Counter()
    other_sinks: Counter[str | None] = Counter()
    for place, content in stored:
        envelope = _parse_envelope(place, content)
        row_id = envelope.row or row_ids[0]
        if envelope.pipeline != name or row_id not in row_ids:
            foreign[f"pipeline {envelope.pipeline!r}, matrix row {row_id!r}"] += 1
        elif row_id == row.row_id and envelope.into != row.into:
            other_sinks[envelope.into] += 1
        elif row_id == row.row_id:
            dead_letter_id = _id_of(envelope, duplicates)
            yield _dead_letter(dead_letter_id, row_id, envelope, replays.get(dead_letter_id))
    notes += [
        f"left out {counted(count, 'dead letter')} of {whose}, which this config does not name"
        for whose, count in foreign.items()
    ]
    notes += [
        f"left out {counted(count, 'dead letter')} of a backfill into {into}; pass --into {into}"
        for into, count in other_sinks.items()
        if into
    ]


def listing(rows: Sequence[Config], wanted: DeadLetterFilter, limit: int) -> DeadLetterListing:
    found, latest = DeadLetterListing(), list[DeadLetter]()
    for row in rows:
        kept: deque[DeadLetter] = deque(maxlen=limit or None)
        for dead_letter in filter(wanted.matches, dead_letters_of(row, found.notes)):
            found.total += 1
            found.replayed += dead_letter.state == "replayed"
            kept.append(dead_letter)
        latest += kept
    latest.sort(key=lambda dead_letter: dead_letter.ts_ms)
    found.letters = [_without_secrets(dead_letter) for dead_letter in latest[-limit:]]
    found.notes = list(dict.fromkeys(map(scrub, found.notes)))
    return found


def _replays(row: Config) -> dict[str, Replay]:
    if not row.state.exists():
        return {}
    with row.state.open() as database:
        return Replays(database, row.sample_pipeline().key).load()


def _parse_envelope(place: str, content: Any) -> _Envelope:
    found = content.get("format") if isinstance(content, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise FaucetError(
            f"{place}: this dead letter has format {found}, and this release reads up to {FORMAT}; "
            "upgrade faucet-tui"
        )
    try:
        return msgspec.convert(content, _Envelope)
    except msgspec.ValidationError as error:
        raise FaucetError(f"{place} is not a dead letter ({error}); fix it, or remove it") from None


def _id_of(envelope: _Envelope, duplicates: Counter[str]) -> str:
    """Derives an id that survives edits to the payload and to other dead letters.

    It is stored, so it is fixed.
    """
    facts = [envelope.nonce, envelope.ts_ms, envelope.row, envelope.partition, envelope.record_index]
    digest = _digest(json_text([*facts, envelope.error.message]))
    duplicates[digest] += 1
    return digest if duplicates[digest] == 1 else _digest(f"{digest} {duplicates[digest]}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_ID_LENGTH]


def _dead_letter(dead_letter_id: str, row: str, envelope: _Envelope, replay: Replay | None) -> DeadLetter:
    return DeadLetter(
        id=dead_letter_id,
        state="waiting" if replay is None else "replayed" if replay.error is None else "failed",
        row=row,
        reason=envelope.reason,
        error=envelope.error.message,
        ts_ms=envelope.ts_ms,
        partition=envelope.partition,
        position=envelope.position,
        payload_form=envelope.payload_form,
        payload=envelope.payload,
        payload_types=envelope.payload_types,
        payload_schema=envelope.payload_schema,
        replay_ts_ms=replay.at_ms if replay else None,
        replay_error=replay.error if replay else None,
    )


def _without_secrets(dead_letter: DeadLetter) -> DeadLetter:
    return replace(dead_letter, error=scrub(dead_letter.error), payload=_scrubbed(dead_letter.payload))


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_scrubbed, value))
    return scrub(value) if isinstance(value, str) else value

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
"""Where an envelope is, in words, and what it holds."""

_ID_LENGTH = 16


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
    """The defaults are for faucet-stream's, which takes only what has passed the transforms."""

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
    """Which letters are meant. With nothing set, all."""

    ids: Sequence[str] = ()
    reasons: Sequence[str] = ()

    def takes(self, letter: DeadLetter) -> bool:
        return (not self.ids or letter.id in self.ids) and (not self.reasons or letter.reason in self.reasons)


def rows_with_letters(loaded: Config, row: str | None, into: str | None = None) -> list[Config]:
    asked = [loaded.row(row_id, into) for row_id in ([row] if row else [each.id for each in loaded.rows])]
    if rows := [each for each in asked if each.selected.dlq]:
        return rows
    raise FaucetError(
        f"{f'row {row} of ' if row else ''}{loaded.path} has no dlq, so it keeps no dead letters; "
        "add pipeline.dlq with a sink"
    )


def letters_of(row: Config, notes: list[str]) -> Iterator[DeadLetter]:
    """In the order written. Raises FaucetError at one that cannot be understood."""
    dlq = row.selected.dlq
    assert dlq
    stored, replays = stored_in(dlq.sink, notes), _replays(row)
    name, row_ids = scrub(row.name), [each.id for each in row.rows]
    twins: Counter[str] = Counter()
    strangers: Counter[str] = Counter()
    elsewhere: Counter[str | None] = Counter()
    for place, content in stored:
        envelope = _understood(place, content)
        row_id = envelope.row or row_ids[0]
        if envelope.pipeline != name or row_id not in row_ids:
            strangers[f"pipeline {envelope.pipeline!r}, row {row_id!r}"] += 1
        elif row_id == row.row_id and envelope.into != row.into:
            elsewhere[envelope.into] += 1
        elif row_id == row.row_id:
            letter_id = _id_of(envelope, twins)
            yield _letter(letter_id, row_id, envelope, replays.get(letter_id))
    notes += [
        f"left out {counted(count, 'letter')} of {whose}, which this config does not name"
        for whose, count in strangers.items()
    ]
    notes += [
        f"left out {counted(count, 'letter')} of a backfill into {into}; pass --into {into}"
        for into, count in elsewhere.items()
        if into
    ]


def listing(rows: Sequence[Config], pick: DeadLetterFilter, limit: int) -> DeadLetterListing:
    found, latest = DeadLetterListing(), list[DeadLetter]()
    for row in rows:
        kept: deque[DeadLetter] = deque(maxlen=limit or None)
        for letter in filter(pick.takes, letters_of(row, found.notes)):
            found.total += 1
            found.replayed += letter.state == "replayed"
            kept.append(letter)
        latest += kept
    latest.sort(key=lambda letter: letter.ts_ms)
    found.letters = [_without_secrets(letter) for letter in latest[-limit:]]
    found.notes = list(dict.fromkeys(map(scrub, found.notes)))
    return found


def _replays(row: Config) -> dict[str, Replay]:
    if not row.state.exists():
        return {}
    with row.state.open() as database:
        return Replays(database, row.sample_pipeline().key).load()


def _understood(place: str, content: Any) -> _Envelope:
    found = content.get("format") if isinstance(content, dict) else None
    if isinstance(found, int) and found > FORMAT:
        raise FaucetError(
            f"{place}: this letter has format {found}, and this release reads up to {FORMAT}; "
            "upgrade faucet-tui"
        )
    try:
        return msgspec.convert(content, _Envelope)
    except msgspec.ValidationError as error:
        raise FaucetError(f"{place} is not a dead letter ({error}); mend it, or take it out") from None


def _id_of(envelope: _Envelope, twins: Counter[str]) -> str:
    """Neither mending the payload nor removing other letters changes it. Stored, so it is fixed for ever."""
    facts = [envelope.nonce, envelope.ts_ms, envelope.row, envelope.partition, envelope.record_index]
    digest = _digest(json_text([*facts, envelope.error.message]))
    twins[digest] += 1
    return digest if twins[digest] == 1 else _digest(f"{digest} {twins[digest]}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_ID_LENGTH]


def _letter(letter_id: str, row: str, envelope: _Envelope, replay: Replay | None) -> DeadLetter:
    return DeadLetter(
        id=letter_id,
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


def _without_secrets(letter: DeadLetter) -> DeadLetter:
    return replace(letter, error=scrub(letter.error), payload=_scrubbed(letter.payload))


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _scrubbed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_scrubbed, value))
    return scrub(value) if isinstance(value, str) else value

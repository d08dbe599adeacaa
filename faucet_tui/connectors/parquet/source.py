"""Reads Parquet files, each as one partition."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from faucet_tui.connectors.files.matching import looked_in, matches, one_file
from faucet_tui.connectors.parquet.columns import common_type
from faucet_tui.connectors.parquet.config import ParquetSourceConfig
from faucet_tui.connectors.parquet.reading import batches, open_parquet
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.text import nearest
from faucet_tui.data.source import Feed, Lag, NoData, Poll, Position, Reader, Source
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.data.values import require_distinct

_POSITION_VERSION = 1


class ParquetSource(Source):
    def __init__(self, config: ParquetSourceConfig) -> None:
        self.readers = config.concurrency
        self._config = config
        self._ends: dict[str, Position] = {}

    def open(self, feed: Feed) -> None:
        paths = self._paths()
        types: dict[str, pa.DataType] | None = None
        for path in paths:
            with _reading(path), pa.OSFile(path, "rb") as file:
                parquet = open_parquet(file)
                self._ends[path] = _position(file, parquet.metadata.num_rows)
                own = self._chosen(path, parquet.schema_arrow)
            types = own if types is None else _agreed(types, own, paths[0], path)
        feed.assign(paths, last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        reader = _FileReader(partition, position, self._config)
        self._ends[partition] = reader.end
        return reader

    def label(self, position: Position) -> str:
        return f"row {position['row']:,}"

    def lag(self, partition: str, position: Position | None) -> Lag:
        end = self._ends.get(partition)
        return Lag(records=end["row"] - _rows_done(position, end)) if end else Lag()

    def _paths(self) -> list[str]:
        place = self._config.source
        if place.pattern is None:
            path = str(place.path)
            if Path(path).is_dir():
                raise FaucetError(f"{path} is a folder; use type glob, with {Path(path) / '*.parquet'}")
            return list(one_file(path, may_be_absent=self._config.may_be_absent))
        if (paths := list(matches(place.pattern))) or self._config.may_be_absent:
            return paths
        raise FaucetError(f"no file matches {place.pattern}{looked_in(place.pattern)}; check `pattern`")

    def _chosen(self, path: str, schema: pa.Schema) -> dict[str, pa.DataType]:
        names = self._config.columns or schema.names
        require_distinct(names)
        for name in names:
            if name not in schema.names:
                near = nearest(name, schema.names)
                hint = f"did you mean {near!r}?" if near else f"it has {', '.join(schema.names)}"
                raise FaucetError(f"{path} has no column {name!r}; {hint}")
        require_distinct([name for name in schema.names if name in names])
        return {name: schema.field(name).type for name in names}


class _FileReader(Reader):
    def __init__(self, path: str, position: Position | None, config: ParquetSourceConfig) -> None:
        self._path = path
        with _reading(path):
            self._file = pa.OSFile(path, "rb")
            parquet = open_parquet(self._file)
        self.end = _position(self._file, parquet.metadata.num_rows)
        self._row = _rows_done(position, self.end)
        self._batches = batches(parquet, config.columns, skip=self._row, most_rows=config.batch_size)

    def poll(self) -> Poll | NoData:
        if self._row == self.end["row"]:
            return NoData.END
        with _reading(self._path):
            try:
                batch = next(self._batches, None)
            finally:
                self._require_unchanged()
            if batch is None:
                raise pa.ArrowInvalid(f"it ends at row {self._row:,} of {self.end['row']:,}")
            self._row += batch.num_rows
            return Poll(TableBatch(batch), self.end | {"row": self._row})

    def close(self) -> None:
        self._file.close()

    def _require_unchanged(self) -> None:
        """A file overwritten in place may look damaged, or give rows of both its contents."""
        if _position(self._file, self.end["row"]) != self.end:
            raise FaucetError(f"{self._path} changed while it was being read; run again to read it anew")


def _position(file: pa.NativeFile, row: int) -> Position:
    facts = os.fstat(file.fileno())
    return {"version": _POSITION_VERSION, "file": f"{facts.st_size}:{facts.st_mtime_ns}", "row": row}


def _rows_done(position: Position | None, end: Position) -> int:
    """A position in a file that has since changed counts for nothing."""
    return int(position["row"]) if position and position["file"] == end["file"] else 0


def _agreed(
    known: dict[str, pa.DataType], own: dict[str, pa.DataType], first: str, path: str
) -> dict[str, pa.DataType]:
    remedy = "narrow the pattern, or name the columns that they share in `columns`"
    if odd := sorted(known.keys() ^ own.keys()):
        raise FaucetError(f"column {odd[0]!r} is in only one of {first} and {path}; {remedy}")
    try:
        return {name: common_type(name, kind, own[name]) for name, kind in known.items()}
    except RecordError as error:
        raise FaucetError(f"{path} does not agree with the files before it: {error}; {remedy}") from None


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except RecordError as error:
        raise FaucetError(f"{path}: {error}") from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if number := getattr(error, "errno", None):
            raise FaucetError(f"cannot read {path}: {os.strerror(number)}") from None
        cause = " ".join(str(error).split())
        raise FaucetError(f"{path} is not a whole Parquet file, or is damaged: {cause}") from None

"""The tables that a query reads beside its batch."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from faucet_tui.core.errors import FaucetError, RecordError, explain
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.to_arrow import array_of
from faucet_tui.data.values import DECODER, UNREADABLE
from faucet_tui.transforms.sql_config import CsvRelation, Relation, ValuesRelation


class Relations:
    def __init__(self, relations: Sequence[Relation]) -> None:
        self._relations = relations
        self._tables: dict[str, pa.Table] = {}
        self._stamps: dict[str, object] = {}
        self._turn = threading.Lock()

    def current(self, connection: Any) -> dict[str, pa.Table]:
        """By name. What is wrong with one is never the fault of a batch's record."""
        with self._turn:
            for relation in self._relations:
                if relation.name not in self._tables or relation.reload_on_change:
                    try:
                        self._refresh(relation, connection)
                    except (OSError, FaucetError) as error:
                        raise FaucetError(f"sql: relation {relation.name}: {explain(error)}") from None
            return dict(self._tables)

    def _refresh(self, relation: Relation, connection: Any) -> None:
        source = relation.source
        if isinstance(source, ValuesRelation):
            self._tables[relation.name] = RowBatch(source.columns, list(map(tuple, source.rows))).table()
            return
        path = Path(source.path)
        status = path.stat()
        stamp = status.st_mtime_ns, status.st_size, status.st_ino
        if stamp != self._stamps.get(relation.name):
            table = _csv(source, connection) if isinstance(source, CsvRelation) else _jsonl(path)
            self._tables[relation.name], self._stamps[relation.name] = table, stamp


def _jsonl(path: Path) -> pa.Table:
    batch, bad = JsonBatch.from_block(path.read_bytes())
    if bad:
        raise FaucetError(f"{path}, line {bad[0].index + 1}: {bad[0].reason}")
    table = batch.table()
    if not table.num_columns:
        raise FaucetError(f"{path} has no fields, and a table needs a column")
    return table


def _csv(source: CsvRelation, connection: Any) -> pa.Table:
    """Read as text, since DuckDB would guess between day and month, and round long numbers."""
    texts = connection.read_csv(source.path, header=source.has_header, all_varchar=True).to_arrow_table()
    return pa.table({name: _typed(name, texts.column(name)) for name in texts.column_names})


def _typed(name: str, texts: Array) -> Array:
    """Numbers or booleans, if every cell is one as JSON would write it."""
    with suppress(RecordError, *UNREADABLE):
        values = [DECODER.decode(text) for text in texts.drop_null().to_pylist()]
        if values and set(map(type, values)) <= {int, float, Decimal, bool}:
            present = iter(values)
            return array_of(
                name, [next(present) if valid else None for valid in texts.is_valid().to_pylist()]
            )
    return texts

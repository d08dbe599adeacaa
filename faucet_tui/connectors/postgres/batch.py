"""Records as the text of COPY, which another Postgres takes back unchanged."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from faucet_tui.connectors.postgres.kinds import Kind, to_type
from faucet_tui.data.batch import Batch, Record, Rows
from faucet_tui.data.schema import Column, Native, Schema

if TYPE_CHECKING:
    import pyarrow as pa

    from faucet_tui.data.table_batch import TableBatch


class CopyRows(Sequence[tuple[Any, ...]]):
    """Rows of values as Postgres spells them, but for booleans. They are split only if someone looks."""

    def __init__(self, kinds: Mapping[str, Kind], text: bytes, count: int) -> None:
        self.kinds = kinds
        self.text = text
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        return self._tuples[at]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self._tuples)

    def __reduce__(self) -> tuple[Any, ...]:
        return CopyRows, (self.kinds, self.text, self._count)

    def texts(self, at: int) -> list[str | None]:
        from faucet_tui.connectors.postgres.decoding import split_columns

        return list(split_columns(self.text, len(self.kinds), [at])[0].to_pylist())

    @cached_property
    def _tuples(self) -> list[tuple[Any, ...]]:
        from faucet_tui.connectors.postgres.decoding import spelled, split_columns

        columns = zip(split_columns(self.text, len(self.kinds)), self.kinds.values(), strict=True)
        arrays = [
            spelled(texts, kind) if kind.base == "bool" and not kind.delimiter else texts
            for texts, kind in columns
        ]
        return list(zip(*(array.to_pylist() for array in arrays), strict=True))


class CopyBatch(Batch):
    def __init__(self, kinds: Mapping[str, Kind], text: bytes, rows: int) -> None:
        """`text` is `rows` lines, each ending in a newline."""
        self.kinds = kinds
        self._text = text
        self._rows = rows

    @property
    def rows(self) -> int:
        return self._rows

    @property
    def nbytes(self) -> int:
        return len(self._text)

    def native(self) -> Rows:
        return Rows(tuple(self.kinds), CopyRows(self.kinds, self._text, self._rows))

    def column_values(self) -> Mapping[str, Any]:
        return self._spelled().column_values()

    def _own_schema(self) -> Schema:
        return Schema(
            tuple(
                Column(name, to_type(kind), native=Native("postgres", kind.declared))
                for name, kind in self.kinds.items()
            )
        )

    def json_lines(self) -> bytes | memoryview:
        from faucet_tui.connectors.postgres.json_lines import encode_copy

        return encode_copy(self._text, self.kinds) if self._rows else b""

    def records(self) -> list[Record]:
        return self._spelled().records()

    def tuples(self) -> list[Rows]:
        return self._spelled().tuples()

    def table(self) -> "pa.Table":
        from faucet_tui.connectors.postgres.decoding import typed

        return self._converted(typed).table()

    def _slice(self, start: int, stop: int) -> "CopyBatch":
        lines = self._text.splitlines(keepends=True)[start:stop]
        return CopyBatch(self.kinds, b"".join(lines), len(lines))

    def _spelled(self) -> "TableBatch":
        from faucet_tui.connectors.postgres.decoding import spelled

        return self._converted(spelled)

    def _converted(self, convert: Callable[[Any, Kind], Any]) -> "TableBatch":
        import pyarrow as pa

        from faucet_tui.connectors.postgres.decoding import split_columns
        from faucet_tui.data.from_arrow import converting
        from faucet_tui.data.table_batch import TableBatch

        columns = {}
        split = split_columns(self._text, len(self.kinds))
        for (name, kind), texts in zip(self.kinds.items(), split, strict=True):
            with converting(name):
                columns[name] = convert(texts, kind)
        return TableBatch(pa.table(columns))

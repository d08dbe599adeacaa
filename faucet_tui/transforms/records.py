"""Records between transforms, when they need not have the same fields."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from faucet_tui.data.batch import Batch, Record, Rows, estimated_bytes
from faucet_tui.data.json_batch import rows_of
from faucet_tui.data.values import json_lines

if TYPE_CHECKING:
    import pyarrow as pa


class RecordList(Batch):
    def __init__(self, records: Sequence[Record]) -> None:
        self.held = records
        """The records themselves, which nothing may change."""

    @property
    def rows(self) -> int:
        return len(self.held)

    @property
    def nbytes(self) -> int:
        return estimated_bytes(
            self.held, lambda one: sys.getsizeof(one) + sum(map(sys.getsizeof, one.values()))
        )

    def json_lines(self) -> bytes:
        return json_lines(self.held)

    def records(self) -> list[Record]:
        return list(map(dict, self.held))

    def tuples(self) -> list[Rows]:
        return rows_of(self.held)

    def table(self) -> "pa.Table":
        from faucet_tui.data.to_arrow import table_of_records

        return table_of_records(self.held)

    def _slice(self, start: int, stop: int) -> "RecordList":
        return RecordList(self.held[start:stop])

"""A Parquet file's rows, a little at a time, however large its row groups are."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from faucet_tui.core.sizes import KIB
from faucet_tui.data.arrow_types import plain
from faucet_tui.data.batch import BATCH_BYTES

_MEASURED_ROWS = 32
_MOST_ROWS = 65_536


def open_parquet(file: pa.NativeFile, buffer_size: int = 64 * KIB) -> pq.ParquetFile:
    # With no buffer size, or with pre-buffering, Arrow reads a whole row group into memory.
    return pq.ParquetFile(file, buffer_size=buffer_size, pre_buffer=False, page_checksum_verification=True)


def batches(
    file: pq.ParquetFile, columns: list[str] | None = None, *, skip: int = 0, most_rows: int | None = None
) -> Iterator[pa.RecordBatch]:
    """The rows after the first `skip`, in batches of about BATCH_BYTES or of `most_rows` if that is less."""
    for group in range(file.metadata.num_row_groups):
        rows = file.metadata.row_group(group).num_rows
        if skip >= rows:
            skip -= rows
            continue
        size = min(most_rows or _MOST_ROWS, _rows_that_fit(file, group, columns))
        for batch in file.iter_batches(size, [group], columns, use_threads=False):
            if skip < batch.num_rows:
                yield batch.slice(skip).select(columns) if columns else batch.slice(skip)
            skip = max(0, skip - batch.num_rows)


def _rows_that_fit(file: pq.ParquetFile, group: int, columns: list[str] | None) -> int:
    """The stored size misses values that repeat, and the first rows miss what follows: take the worse."""
    facts = file.metadata.row_group(group)
    first = next(file.iter_batches(_MEASURED_ROWS, [group], columns, use_threads=False))
    measured = sum(plain(column).nbytes for column in first.columns) / first.num_rows
    stored = facts.total_byte_size / facts.num_rows * first.num_columns / len(file.schema_arrow)
    return max(1, int(BATCH_BYTES / max(1, measured, stored)))

"""Sound CSV text as Arrow columns: at once, or on whichever thread first needs them."""

import pyarrow as pa
import pyarrow.csv

from faucet_tui.connectors.csv.grammar import Grammar
from faucet_tui.data.table_batch import TableBatch

_OFFSET_BYTES = 4


def parse(text: pa.Buffer, grammar: Grammar, names: list[str], *, check_utf8: bool = True) -> pa.Table:
    """Raises ArrowInvalid if a row is not as wide as `names`, or is not UTF-8."""
    return pyarrow.csv.read_csv(
        pa.BufferReader(text),  # type: ignore[arg-type]
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=text.size + 1),
        pyarrow.csv.ParseOptions(
            delimiter=grammar.delimiter, quote_char=grammar.quote, newlines_in_values=True
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=check_utf8),
    )


class RegularBatch(TableBatch):
    """Text that is known to parse. A file has one reader, so this leaves the work to the encoders."""

    def __init__(self, text: pa.Buffer, rows: int, grammar: Grammar, names: list[str]) -> None:
        self._content: pa.Buffer | pa.Table = text
        self._rows, self._grammar, self._names = rows, grammar, names
        self._nbytes = text.size + rows * len(names) * _OFFSET_BYTES

    @property
    def rows(self) -> int:
        return self._rows

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def table(self) -> pa.Table:
        content = self._content
        if isinstance(content, pa.Buffer):
            content = self._content = parse(content, self._grammar, self._names, check_utf8=False)
        return content

import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

from faucet_tui.core.errors import RecordError
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.schema import JsonText
from faucet_tui.data.table_batch import TableBatch


def column(*values):
    return RowBatch(["v"], [(value,) for value in values])


def test_a_column_of_mixed_types_is_exact_in_json():
    lines = column(1, 1.0, "1", b"1", None).json_lines()
    assert lines == b'{"v":1}\n{"v":1.0}\n{"v":"1"}\n{"v":"MQ=="}\n{"v":null}\n'


@pytest.mark.parametrize(
    "values",
    [
        (2**53 + 1, 0.5, None),
        (2**64, -1),
        (Decimal("1E+40"), Decimal("0.5")),
        (datetime(1, 1, 1), None),
        (datetime(2026, 3, 8, tzinfo=timezone(timedelta(hours=5))), datetime(2026, 1, 1, tzinfo=UTC)),
        ([], None, [None, [1]]),
        ({}, None),
    ],
)
def test_values_survive_a_table(values):
    assert TableBatch(column(*values).table()).tuples() == column(*values).tuples()


@pytest.mark.parametrize(
    "values",
    [(1, "1"), (1, True), ("a", b"a"), (10**80,), (datetime(2026, 1, 1), datetime.now(UTC)), ("\ud800",)],
)
def test_a_column_that_no_type_holds_is_named(values):
    with pytest.raises(RecordError, match="field 'v'"):
        column(*values).table()


def test_infinity_is_never_written_as_null():
    with pytest.raises(RecordError, match="field 'v': JSON cannot hold Infinity"):
        column(None, float("inf")).json_lines()


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(RecordError, match="two columns are named 'id'"):
        RowBatch(["id", "id"], [(1, 2)])


def test_rows_and_json_need_no_arrow():
    program = """if True:
        import sys
        from faucet_tui.data.json_batch import JsonBatch
        from faucet_tui.data.row_batch import RowBatch
        JsonBatch.from_block(RowBatch(["a"], [(1,)]).json_lines())[0].tuples()
        sys.exit("pyarrow" in sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_json_text_becomes_a_json_column():
    null = JsonText("null")
    table = RowBatch(["j", "js"], [(null, [null, None]), ({"a": 1}, []), (None, None)]).table()
    assert table.schema.types == [pa.json_(), pa.list_(pa.json_())]
    assert table.to_pydict() == {"j": ["null", '{"a":1}', None], "js": [["null", None], [], None]}

import io
from contextlib import suppress

import pyarrow as pa
import pytest

from faucet_tui.plugin.testing import SinkContract
from tests.support.clickhouse import Clickhouse

_TEXTS = ["note", "text", "second", "odd", "blob", "nested"]
_TEXTS += ['a"; DROP TABLE t; --', "select", "é 漢", "a,b", "a.b", "two\nlines", " padded ", "%s ?", "[x]"]
_COLUMNS = {
    **dict.fromkeys(_TEXTS, "String"),
    **dict.fromkeys(["id", "whole", "amount"], "Int64"),
    "fraction": "Float64",
    "price": "Decimal(9, 2)",
    "flag": "Bool",
    "day": "Date32",
    "moment": "DateTime64(6, 'UTC')",
    "at": "DateTime64(6, 'Asia/Tokyo')",
}


class TestClickhouseSink(SinkContract):
    """The sink creates no table, so this one has a column for each field that the tests send."""

    type_name = "clickhouse"

    @pytest.fixture(autouse=True)
    def set_up(self):
        self._server = Clickhouse()
        columns = ", ".join(f"`{name}` Nullable({kind})" for name, kind in _COLUMNS.items())
        self._server.sql(f"CREATE TABLE t ({columns}) ENGINE = Memory")
        yield
        self._server.close()

    def config(self):
        return self._server.keys()

    def read(self):
        reply = self._server.sql(
            "SELECT * REPLACE (toString(at) AS at) FROM t "
            "SETTINGS max_threads = 1, output_format_arrow_string_as_string = 0 FORMAT ArrowStream"
        )
        rows = pa.ipc.open_stream(io.BytesIO(reply)).read_all().to_pylist() if reply else []
        return [{name: _decoded(value) for name, value in row.items()} for row in rows]


def _decoded(value):
    with suppress(AttributeError, UnicodeDecodeError):
        return value.decode()
    return value

"""Every typed source gives every typed sink the same column types, and the same values."""

import csv
import io
import json
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import product
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import mysql
from tests.support.pipelines import (
    connector,
    from_csv,
    from_duckdb,
    from_postgres,
    from_query,
    load,
    transform,
)
from tests.support.tables import TABLES, column_types

SINKS = ("postgres", "duckdb", "mysql", "sqlite", "parquet")
CREATED = {
    name.strip(): dict(zip(SINKS, map(str.strip, types), strict=True))
    for name, *types in csv.reader(
        """\
id      | bigint           | BIGINT         | bigint         | INTEGER       | int64
small   | smallint         | SMALLINT       | smallint       | INTEGER       | int16
big     | bigint           | BIGINT         | bigint         | INTEGER       | int64
single  | real             | FLOAT          | float          | REAL          | float
ratio   | double precision | DOUBLE         | double         | REAL          | double
total   | numeric(12,2)    | DECIMAL(12,2)  | decimal(12,2)  | DECIMAL(12,2) | decimal128(12, 2)
precise | numeric(30,10)   | DECIMAL(30,10) | decimal(30,10) |               | decimal128(30, 10)
flag    | boolean          | BOOLEAN        | tinyint(1)     | BOOLEAN       | bool
note    | text             | VARCHAR        | longtext       | TEXT          | string
content | bytea            | BLOB           | longblob       | BLOB          | binary
due     | date             | DATE           | date           | DATE          | date32[day]
clock   | time             | TIME           | time(6)        | TIME          | time64[us]
seen    | timestamp        | TIMESTAMP      | datetime(6)    | TIMESTAMP     | timestamp[us]
placed  | timestamptz      | TIMESTAMPTZ    | datetime(6)    | TIMESTAMP     | timestamp[us, tz=UTC]
ref     | uuid             | UUID           | varchar(36)    | TEXT          | extension<arrow.uuid>
doc     | jsonb            | JSON           | json           | TEXT          | extension<arrow.json>
counts  | integer[]        | INTEGER[]      | json           | TEXT          | list<element: int32>
""".splitlines(),
        delimiter="|",
    )
}
EXCEPTIONS = {
    # A cast's integer may have any size, and SQLite cannot widen a column.
    ("csv", "sqlite"): {"id": "", "big": ""},
    # MySQL's boolean is a small integer.
    ("mysql", "postgres"): {"flag": "smallint"},
    ("mysql", "duckdb"): {"flag": "TINYINT"},
    ("mysql", "sqlite"): {"flag": "INTEGER"},
    ("mysql", "parquet"): {"flag": "int8"},
}

VALUES = {
    "id": 2,
    "small": -32768,
    "big": 2**63 - 1,
    "single": 0.5,
    "ratio": 0.30000000000000004,
    "total": Decimal("-9999999999.99"),
    "precise": Decimal("12345678901234567890.0123456789"),
    "flag": True,
    "note": "007",
    "content": b"\x00\xff",
    "due": date(2026, 3, 1),
    "clock": time(12, 30, 0, 1),
    "seen": datetime(2026, 3, 1, 12, 30, 0, 1),
    "placed": datetime(2026, 3, 1, 12, 30, 0, 1, UTC),
    "ref": UUID(int=2**127 + 5),
    "doc": {"a": [1, None]},
    "counts": [1, None],
}
NULLS = dict.fromkeys(VALUES) | {"id": 1}
ROWS = {"rows": [VALUES], "nulls first": [NULLS, VALUES], "no rows": []}


def as_text(value):
    return json.dumps(value) if isinstance(value, dict | list | bool) else str(value)


def query(rows, sink, spelled):
    """Selects the rows in the types that this database has for the columns."""

    def cell(name, value):
        literal = "NULL" if value is None else f"'{spelled.get(name) or as_text(value)}'"
        return f"CAST({literal} AS {CREATED[name][sink]}) AS {name}"

    selects = [f"SELECT {', '.join(cell(*pair) for pair in row.items())}" for row in rows or [VALUES]]
    return f"SELECT * FROM ({' UNION ALL '.join(selects)}) AS q WHERE {bool(rows)} ORDER BY id"


def postgres_source(rows):
    spelled = {"content": r"\x00ff", "counts": "{1,NULL}"}
    return from_postgres(query(rows, "postgres", spelled), batch_size=1), [], list(VALUES)


def duckdb_source(rows):
    return from_duckdb(query(rows, "duckdb", {"content": r"\x00\xff"}), batch_size=1), [], list(VALUES)


def parquet_source(rows):
    types = {
        "small": pa.int16(),
        "single": pa.float32(),
        "counts": pa.list_(pa.int32()),
        "total": pa.decimal128(12, 2),
        "ref": pa.uuid(),
        "doc": pa.json_(),
    }
    stored = VALUES | {"ref": VALUES["ref"].bytes, "doc": as_text(VALUES["doc"])}
    both = pa.table({name: pa.array([NULLS[name], stored[name]], types.get(name)) for name in VALUES})
    pq.write_table(both.slice(2 - len(rows)), "in.parquet", row_group_size=1)
    keys = {"source": {"type": "local_path", "path": "in.parquet"}, "batch_size": 1}
    return connector("parquet", keys), [], list(VALUES)


def csv_source(rows):
    casts = {
        "id": "int",
        "big": "int",
        "ratio": "float",
        "flag": "bool",
        "due": "date",
        "clock": "time",
        "placed": "timestamp",
        "ref": "uuid",
        "doc": "json",
        "seen": {"type": "timestamp", "format": "%Y-%m-%d %H:%M:%S.%f"},
        "total": {"type": "decimal", "precision": 12, "scale": 2},
        "precise": {"type": "decimal", "precision": 30, "scale": 10},
    }
    text = io.StringIO()
    cells = [["" if row[name] is None else as_text(row[name]) for name in casts] for row in rows]
    csv.writer(text).writerows([list(casts), *cells])
    return from_csv(text.getvalue(), batch_size=1), [transform("cast", fields=casts)], list(casts)


def mysql_source(rows):
    keys, ask = TABLES["mysql"]()
    types = {name: CREATED[name]["mysql"] for name in VALUES if name not in ("ref", "counts")}
    types["placed"] = "timestamp(6) NULL"
    ask(f"CREATE TABLE source ({', '.join(map(' '.join, types.items()))})")
    spelled = {"content": "x'00ff'", "flag": "true", "placed": f"'{VALUES['seen']}'"}
    for row in rows:
        cells = (
            "NULL" if row[name] is None else spelled.get(name, f"'{as_text(row[name])}'") for name in types
        )
        insert = f"INSERT INTO source VALUES ({', '.join(cells)})"
        mysql.sql(keys["connection_url"], insert, init_command="SET time_zone = '+00:00'")
    return from_query("mysql", keys, "SELECT * FROM source ORDER BY id", batch_size=1), [], list(types)


SOURCES = {
    "postgres": postgres_source,
    "duckdb": duckdb_source,
    "mysql": mysql_source,
    "parquet": parquet_source,
    "csv": csv_source,
}
ROUTES = {
    "directly": [],
    "renamed": [
        transform("rename_field", fields={"big": "other"}),
        transform("rename_field", fields={"other": "big"}),
    ],
    "through sql": [transform("sql", query="SELECT * FROM batch")],
}


def shortened(type_):
    """Drops MariaDB's display widths, and spells a time zone as `tz`."""
    type_ = re.sub(r" without time zone|(?<=int)\((?!1\))[0-9]+\)", "", type_)
    return type_.replace(" with time zone", "tz").replace(" WITH TIME ZONE", "TZ")


def written(sink, source, transforms):
    """Runs the source into a new destination, and gives its columns' types and its rows."""
    if sink == "parquet":
        load(source, sink, {"destination": {"type": "local_path", "path": "out.parquet"}}, *transforms)
        table = pq.read_table("out.parquet")
        return {field.name: str(field.type) for field in table.schema}, table.to_pylist()
    keys, ask = TABLES[sink]()
    load(source, sink, keys, *transforms)
    types = {name: shortened(type_) for name, type_ in column_types(sink, ask).items()}
    if sink == "mysql":  # MariaDB's JSON is text with a check.
        checked = re.findall(r"json_valid\(.(\w+)", ask("SHOW CREATE TABLE t")[0][1])
        types |= dict.fromkeys(checked, "json")
    # DuckDB's driver needs another package for a time with a zone.
    selected = "* REPLACE (placed::text AS placed)" if sink == "duckdb" else "*"
    return types, [dict(zip(types, row, strict=True)) for row in ask(f"SELECT {selected} FROM t ORDER BY id")]


def read_back(value, like):
    """Reads a value of a type that the destination lacks, or that its driver gives as text."""
    if isinstance(like, Decimal) and value is not None:
        return Decimal(str(value))
    if isinstance(value, timedelta):
        return (datetime.min + value).time()
    if isinstance(value, datetime) and not value.tzinfo:  # MySQL's is in UTC if it had a zone.
        return value.replace(tzinfo=like.tzinfo)
    if not isinstance(value, str) or isinstance(like, str):
        return value
    if isinstance(like, dict | list):
        return json.loads(value)
    return UUID(value) if isinstance(like, UUID) else type(like).fromisoformat(value)


def cases():
    quick = {("renamed", "nulls first")}
    for source, sink, route, rows in product(SOURCES, SINKS, ROUTES, ROWS):
        marks = [] if (route, rows) in quick else [pytest.mark.thorough]
        server = "mysql" if "mysql" in (source, sink) else "postgres" if source == "postgres" else sink
        yield pytest.param(source, sink, route, rows, marks=[*marks, pytest.mark.xdist_group(server)])


@pytest.mark.parametrize(("source", "sink", "route", "rows"), list(cases()))
def test_a_new_destination_has_the_sources_types_and_values(source, sink, route, rows):
    config, casts, names = SOURCES[source](ROWS[rows])
    types, found = written(sink, config, [*casts, *ROUTES[route]])
    assert types == {name: CREATED[name][sink] for name in names} | EXCEPTIONS.get((source, sink), {})
    assert [{name: read_back(row[name], VALUES[name]) for name in names} for row in found] == [
        {name: row[name] for name in names} for row in ROWS[rows]
    ]

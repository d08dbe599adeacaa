"""The types that a Parquet file gets, as DuckDB and Arrow read them."""

import json
from datetime import UTC, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faucet_tui.config.clock import Clock
from faucet_tui.config.loader import require_config
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data import schema as t
from faucet_tui.data.coerce import as_list, coerce
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.engine.factory import build_engine
from faucet_tui.plugin.testing.driver import (
    build,
    opened_sink,
    opened_source,
    polls,
    read_all,
    write,
    write_all,
)
from tests.support.postgres import postgres_url, sql

__all__ = ["postgres_url"]

in_postgres = pytest.mark.xdist_group("postgres")

FILE = {"type": "local_path", "path": "out/all.parquet"}
FOLDER = {"type": "local_path", "path": "out"}
OUT = {"type": "glob", "pattern": "out/*.parquet"}
EARLIER = "out/20260101T000000000000Z-0123abcd.parquet"
UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"

# A Postgres type, a value of it, and the type that DuckDB finds in the file.
POSTGRES = [
    ("boolean", "true", "BOOLEAN"),
    ("smallint", "-32768", "SMALLINT"),
    ("integer", "7", "INTEGER"),
    ("bigint", str(2**63 - 1), "BIGINT"),
    ("real", "0.1", "FLOAT"),
    ("double precision", "0.30000000000000004", "DOUBLE"),
    ("numeric(12,2)", "500.10", "DECIMAL(12,2)"),
    ("numeric(3,-2)", "12300", "DECIMAL(5,0)"),
    ("numeric", "1." + "0" * 80 + "1", "VARCHAR"),
    ("text", "", "VARCHAR"),
    ("character varying(20)", "é", "VARCHAR"),
    ("character(3)", "a", "VARCHAR"),
    ("bytea", "\\x00ff", "BLOB"),
    ("date", "0001-01-01", "DATE"),
    ("time without time zone", "12:30:00.5", "TIME"),
    ("time with time zone", "12:30:00+05:30:15", "VARCHAR"),
    ("timestamp(3) without time zone", "9999-12-31 23:59:59.999", "TIMESTAMP"),
    ("timestamp with time zone", "2026-06-01 12:00:00.123456+02", "TIMESTAMP WITH TIME ZONE"),
    ("interval", "1 mon -2 days 03:00:00.5", "VARCHAR"),
    ("uuid", UUID, "UUID"),
    ("json", '{"b": 1.10, "a": 2}', "JSON"),
    ("jsonb", "null", "JSON"),
    ("inet", "10.0.0.1/8", "VARCHAR"),
    ("mood", "calm", "VARCHAR"),
    ("integer[]", "{1,NULL}", "INTEGER[]"),
    ("text[]", '{"a,b","",NULL}', "VARCHAR[]"),
    ("uuid[]", f"{{{UUID}}}", "UUID[]"),
    ("jsonb[]", '{"null","{}",NULL}', "JSON[]"),
    ("numeric(5,2)[]", "{1.50}", "DECIMAL(5,2)[]"),
    ("timestamp with time zone[]", '{"2026-06-01 12:00:00Z"}', "TIMESTAMP WITH TIME ZONE[]"),
]


def run(source, destination=FILE, **more):
    sink = {"type": "parquet", "config": {"destination": destination}}
    Path("p.json").write_text(json.dumps({"pipeline": {"source": source, "sink": sink, **more}}))
    return build_engine(require_config(Path("p.json")).pipeline(Clock.sample())).run().error


def query(url, text="SELECT * FROM t", **keys):
    return {"type": "postgres", "config": {"connection_url": url, "query": text, **keys}}


def ask(text):
    with duckdb.connect() as connection:
        return connection.execute(text.replace("OUT", "'out/*.parquet'")).fetchall()


def stored_types():
    return [row[1] for row in ask("DESCRIBE FROM OUT")]


def batches_of(type_name, **keys):
    with opened_source(type_name, **keys) as (source, feed):
        return [poll.batch for each in feed.partitions for poll in polls(source, each) if poll.batch]


def typed_values(batches):
    """Each column with its values, in a form that does not depend on how a batch spells them."""
    found = {}
    for batch in batches:
        for name, values in batch.column_values().items():
            column = batch.declared[name]
            found.setdefault(column, []).extend(coerce(as_list(values), column.type, column.type))
    return found


def json_batch(*items):
    return JsonBatch.from_records([{"v": item} for item in items])


def declared(type_, *items):
    return RowBatch(["v"], [(item,) for item in items]).with_schema(t.Schema.of(v=type_))


def written():
    return [record["v"] for record in read_all(build("source", "parquet", source=OUT))]


def earlier_part(**columns):
    Path("out").mkdir()
    pq.write_table(pa.table(columns), EARLIER)


@pytest.fixture
def every_type(postgres_url):
    sql(postgres_url, "CREATE TYPE mood AS ENUM ('calm')")
    sql(postgres_url, f"CREATE TABLE t ({', '.join(f'c{at} {row[0]}' for at, row in enumerate(POSTGRES))})")
    sql(postgres_url, "INSERT INTO t DEFAULT VALUES")
    sql(postgres_url, f"INSERT INTO t VALUES ({', '.join(f'$${row[1]}$$' for row in POSTGRES)})")
    return postgres_url


@in_postgres
def test_postgres_columns_are_read_back_with_their_types_and_values(every_type):
    source = query(every_type, batch_size=1)
    assert run(source) is None
    assert stored_types() == [row[2] for row in POSTGRES]
    assert typed_values(batches_of("parquet", source=OUT)) == typed_values(
        batches_of("postgres", **source["config"])
    )


@in_postgres
def test_a_postgres_table_comes_back_with_the_same_types_and_values(every_type):
    assert run(query(every_type)) is None
    sink = {
        "type": "postgres",
        "config": {"connection_url": every_type, "table_name": "back", "column_mapping": "auto_map"},
    }
    assert run({"type": "parquet", "config": {"source": OUT}}, sink=sink) is None
    kinds = "SELECT attnum, atttypid, atttypmod FROM pg_attribute WHERE attrelid = %s::regclass ORDER BY 1"
    assert sql(every_type, kinds, ["back"]) == sql(every_type, kinds, ["t"])
    assert sql(every_type, "SELECT back::text FROM back") == sql(every_type, "SELECT t::text FROM t")


@in_postgres
def test_infinity_is_named_or_alone_becomes_a_dead_letter(postgres_url):
    text = "SELECT n, CASE n WHEN 300 THEN 'infinity' ELSE now() END AS at FROM generate_series(1, 400) n"
    source = query(postgres_url, text, batch_size=250)
    error = run(source)
    assert "field 'at': a Parquet column of timestamptz cannot keep 'infinity'" in error
    assert (
        run(source, dlq={"sink": {"type": "jsonl", "config": {"path": "dead.jsonl", "append": True}}}) is None
    )
    assert json.loads(Path("dead.jsonl").read_text())["payload"] == {"n": 300, "at": "infinity"}
    assert (ask("SELECT count(*) FROM OUT"), stored_types()[1]) == ([(399,)], "TIMESTAMP WITH TIME ZONE")


@in_postgres
@pytest.mark.parametrize("order", ["ASC", "DESC"])
def test_arrays_of_several_dimensions_make_their_column_json(postgres_url, order):
    text = f"SELECT v::int[] FROM unnest(ARRAY['{{1,NULL}}', '{{{{2}},{{3}}}}']) v ORDER BY length(v) {order}"
    assert run(query(postgres_url, text, batch_size=1)) is None
    [batch] = batches_of("parquet", source=OUT)
    assert sorted(written(), key=str) == [[1, None], [[2], [3]]]
    assert (stored_types(), batch.declared["v"].native) == (["JSON"], ("postgres", "integer[]"))


@pytest.mark.parametrize("destination", [FILE, FOLDER], ids=["file", "folder"])
def test_a_source_with_no_rows_still_gives_its_columns(destination):
    pq.write_table(pa.table({"v": pa.array([], pa.decimal128(12, 2))}), "in.parquet")
    source = {"type": "parquet", "config": {"source": {"type": "local_path", "path": "in.parquet"}}}
    assert [run(source, destination), run(source, destination)] == [None, None]
    assert (stored_types(), len(list(Path("out").iterdir()))) == (["DECIMAL(12,2)"], 1)


def test_arrow_types_pass_from_file_to_file():
    kinds = [pa.duration("ms"), pa.timestamp("ms", "Asia/Tokyo"), pa.time32("ms"), pa.uint8()]
    table = pa.table({str(kind): pa.array([1], kind) for kind in kinds})
    pq.write_table(table, "in.parquet")
    source = {"type": "parquet", "config": {"source": {"type": "local_path", "path": "in.parquet"}}}
    assert [run(source, FOLDER), run(source, FOLDER)] == [None, None]
    assert pq.read_table("out") == pa.concat_tables([table, table])


def test_declared_types_hold_for_records_of_json_and_for_lists_of_text():
    schema = t.Schema.of(at=t.Time(), total=t.Numeric(5, 2), data=t.Binary(), doc=t.Json(), none=t.Date())
    records = [{"at": "01:02:03", "total": 1.5, "data": "aGk=", "doc": doc, "none": None} for doc in (1, "a")]
    rows = RowBatch(schema.names, [tuple(record.values()) for record in records])
    batches = (batch.with_schema(schema) for batch in (JsonBatch.from_records(records), rows))
    write_all("parquet", *batches, destination=FOLDER)
    assert stored_types() == ["TIME", "DECIMAL(5,2)", "BLOB", "JSON", "DATE"]
    assert ask("FROM OUT") == [(time(1, 2, 3), Decimal("1.50"), b"hi", doc, None) for doc in ("1", '"a"')] * 2


def test_an_inferred_number_is_a_double_wherever_the_batch_ends():
    write_all("parquet", json_batch(None), json_batch(20), json_batch(19.99), destination=FOLDER)
    assert (stored_types(), written()) == (["DOUBLE"], [None, 20, 19.99])


@pytest.mark.parametrize(
    ("earlier", "batch", "value"),
    [
        (pa.array(["x"]), declared(t.Uuid(), UUID), UUID),
        (pa.array(["x"]), declared(t.Time(), "12:30:00.500"), "12:30:00.500"),
        (pa.array(["x"]), declared(t.Timestamp(), "infinity"), "infinity"),
        (pa.array([1]), declared(t.Integer(16), 2), 2),
        (pa.array([0.5]), declared(t.Float(32), 0.1), 0.1),
        (pa.array([0.5]), json_batch(20), 20),
        (pa.array([1]), json_batch(None), None),
        (pa.array([1]), declared(t.String(), ""), None),
        (
            pa.array([0], pa.timestamp("ms", "UTC")),
            json_batch("2026-06-01T00:00Z"),
            datetime(2026, 6, 1, tzinfo=UTC),
        ),
        (pa.array([{"a": 1, "b": 2}]), json_batch({"b": 3}), {"a": None, "b": 3}),
        (pa.array(["{}"], pa.json_()), json_batch({"a": None}), {"a": None}),
    ],
)
def test_a_folder_keeps_the_types_of_its_earlier_parts(earlier, batch, value):
    earlier_part(v=earlier)
    write_all("parquet", batch, destination=FOLDER)
    assert {pq.read_schema(path).field("v").type for path in Path("out").iterdir()} == {earlier.type}
    assert written()[-1] == value


def test_a_value_that_the_folders_type_cannot_become_is_named():
    earlier_part(v=[1])
    with pytest.raises(RecordError, match=r"field 'v'.*'one'.*int64 in the earlier parts of out"):
        write_all("parquet", declared(t.String(), "1", "one"), destination=FOLDER)


def test_a_later_run_reports_each_column_that_is_wider_new_or_lost(caplog):
    earlier_part(v=[1], lost=["x"])
    batch = RowBatch(["v", "new"], [(0.5, 1)]).with_schema(t.Schema.of(v=t.Float(), new=t.Integer()))
    with opened_sink("parquet", destination=FOLDER) as sink:
        sink.declare(batch.declared)
        write(sink, batch)
        sink.flush()
    assert ask("FROM read_parquet(OUT, union_by_name = true)") == [(1, "x", None), (0.5, None, 1)]
    assert all(
        message in caplog.text for message in ("no 'lost'", "'v' is double from", "'new' is int64 from")
    )


def test_evolve_adds_a_late_field_to_the_file():
    batches = json_batch(1), JsonBatch.from_records([{"v": 2, "late": "x"}])
    write_all("parquet", *batches, replacing=True, destination=FILE, drift={"on_drift": "evolve"})
    assert ask("FROM OUT") == [(1, None), (2, "x")]


@pytest.mark.parametrize(("on_drift", "warnings"), [("warn", 1), ("ignore", 0)])
def test_drift_may_leave_out_a_field_that_earlier_parts_lack(caplog, on_drift, warnings):
    earlier_part(v=[1])
    write_all(
        "parquet",
        JsonBatch.from_records([{"v": 2, "late": 3}]),
        destination=FOLDER,
        drift={"on_drift": on_drift},
    )
    assert (ask("FROM read_parquet(OUT, union_by_name = true)"), caplog.text.count("'late'")) == (
        [(1,), (2,)],
        warnings,
    )


@pytest.mark.parametrize(("on_drift", "error"), [("fail", FaucetError), ("quarantine", RecordError)])
@pytest.mark.parametrize("record", [{"v": 0.5}, {"v": 1, "late": 1}, {"o": {"b": 1}}], ids=str)
def test_drift_may_forbid_any_change_but_a_first_type(on_drift, error, record):
    with opened_sink("parquet", destination=FOLDER, drift={"on_drift": on_drift}) as sink:
        for first in ({"v": None, "o": {}}, {"v": 1, "o": {"a": 1}}):
            write(sink, JsonBatch.from_records([first]))
        with pytest.raises(FaucetError, match="field '") as caught:
            write(sink, JsonBatch.from_records([record]))
    assert type(caught.value) is error


def test_one_error_lists_every_declared_column_that_the_folder_lacks():
    earlier_part(v=[1])
    with (
        opened_sink("parquet", destination=FOLDER, drift={"on_drift": "fail"}) as sink,
        pytest.raises(FaucetError, match=r"2 mismatches.*'a'.*'b'"),
    ):
        sink.declare(t.Schema.of(v=t.Integer(), a=t.Date(), b=t.Date()))


@pytest.mark.parametrize("rows", [3000, 20], ids=["one batch", "small batches"])
def test_a_map_like_field_is_json_wherever_the_batches_end(rows):
    maps = [{"in": {f"k{at % 1500}": at, "same": None if at > 2000 else 1}} for at in range(3000)]
    batches = [json_batch(*maps[at : at + rows]) for at in range(0, 3000, rows)]
    with opened_sink("parquet", destination=FOLDER) as sink:
        for batch in batches:
            write(sink, batch)
            assert sink.held_bytes < 2**20
        sink.flush()
    assert (stored_types(), written()) == (['STRUCT("in" JSON)'], maps)


def test_a_wide_object_whose_keys_are_mostly_there_stays_a_struct():
    write_all("parquet", json_batch(*[{f"k{at}": 1 for at in range(300)}] * 3), destination=FOLDER)
    assert pq.read_table("out")["v"].type.num_fields == 300


def test_a_folder_whose_map_like_field_is_a_struct_keeps_it():
    earlier_part(v=[{f"k{at}": 1 for at in range(150)}])
    write_all("parquet", json_batch(*({f"k{at}": 2} for at in range(150))), destination=FOLDER)
    assert ask("SELECT sum(v.k149), count(*) FROM OUT") == [(3, 151)]


def test_parts_in_which_a_field_became_json_are_read_together():
    with opened_sink("parquet", destination=FOLDER) as sink:
        for items in ([{"k0": 0}], [{f"k{at}": at} for at in range(200)]):
            write(sink, json_batch(*items))
            sink.flush()
    assert written() == [{"k0": 0}, *({f"k{at}": at} for at in range(200))]
    assert {batch.declared["v"].type for batch in batches_of("parquet", source=OUT)} == {t.Json()}


@pytest.mark.parametrize(
    ("entry", "column"),
    [
        (
            {"type": "opaque", "native": ["postgres", 'a."B c"']},
            t.Column("v", t.Opaque(), native=("postgres", 'a."B c"')),
        ),
        ({"type": "opaque", "native": ["postgres", "text); DROP TABLE t; --"]}, t.Column("v", t.Opaque())),
        ({"type": "opaque", "native": ["postgres", "text default current_user"]}, t.Column("v", t.Opaque())),
        ({"type": "date"}, t.Column("v", t.String())),
        ({"type": "numeric", "precision": -5, "scale": 0}, t.Column("v", t.String())),
        ([], t.Column("v", t.String())),
    ],
)
def test_metadata_that_is_not_true_of_its_column_is_ignored(entry, column):
    field = pa.field("v", pa.string(), metadata={"faucet_tui.column": json.dumps(entry)})
    pq.write_table(pa.table([["x"]], pa.schema([field])), "in.parquet")
    with opened_source("parquet", source={"type": "local_path", "path": "in.parquet"}) as (source, _):
        assert source.schema.columns == (column,)


def test_a_declared_decimal_widens_within_a_file():
    batches = (TableBatch(pa.table({"v": [Decimal(text)]})) for text in ("1.5", "1000.125"))
    write_all("parquet", *batches, destination=FOLDER)
    assert (stored_types(), written()) == (["DECIMAL(7,3)"], [Decimal("1.5"), Decimal("1000.125")])

"""Transforms carry each column's declaration, and claim nothing that only the values can tell."""

from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from faucet_tui.data import schema as types
from faucet_tui.data.coerce import as_list
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.schema import UNKNOWN, Column, JsonText, Native, Schema
from faucet_tui.transforms.chain import chain
from tests.support.transforms import apply, step

ID = Column("id", types.Integer(32), False, Native("db", "int"))
HOST = Column("host", types.Opaque(), False, Native("db", "inet"))
TOTAL = Column("total", types.Numeric(12, 2), native=Native("db", "numeric(12,2)"))
ORDERS = Schema((ID, HOST, TOTAL), key=("id",))
RATES = [{"name": "r", "source": {"type": "values", "columns": ["id", "rate"], "rows": [[1, 1.5]]}}]


def named(column, name):
    return replace(column, name=name)


def nullable(column):
    return replace(column, nullable=True)


def output(schema, *steps):
    return chain(steps).output_schema(schema)


def sql(query, **config):
    pytest.importorskip("duckdb")
    return step("sql", query=query, **config)


@pytest.mark.parametrize(
    ("transform", "columns", "key"),
    [
        (step("select", fields=["total", "x", "id"]), [TOTAL, ID], ("id",)),
        (step("drop", fields=["id"]), [HOST, TOTAL], ()),
        (step("rename_field", fields={"id": "n"}), [named(ID, "n"), HOST, TOTAL], ("n",)),
        (step("keys_case", mode="pascal"), [named(c, c.name.title()) for c in ORDERS], ("Id",)),
        (step("filter", path="id", op="eq", value=1), ORDERS, ("id",)),
        (step("filter", path="id", op="eq", value=0), ORDERS, ("id",)),
        (step("flatten"), ORDERS, ("id",)),
        (step("explode", path="host"), ORDERS, ("id",)),
        (step("set", values={"id": "x"}), [Column("id", types.String()), HOST, TOTAL], ()),
        (step("set", values={"n": None}), [*ORDERS, Column("n", types.Null(), inferred=True)], ("id",)),
        (step("redact", fields=["total"], mask=0), [ID, HOST, Column("total", types.Integer())], ("id",)),
        (step("hash", fields=["host"]), [ID, Column("host", types.String()), TOTAL], ("id",)),
        (step("hash", fields=["id"], into="h"), [*ORDERS, Column("h", types.String())], ("id",)),
    ],
)
def test_a_batch_comes_out_declared_as_the_output_schema(transform, columns, key):
    expected = Schema(tuple(columns), key)
    batch = RowBatch(ORDERS.names, [(1, "10.0.0.1", None)]).with_schema(ORDERS)
    for made in (apply(batch, transform), apply(batch.slice(0, 0), transform)):
        assert made.declared == made.slice(0, 1).declared == output(ORDERS, transform) == expected
        assert list(made.column_values()) == expected.names


def test_two_columns_that_would_get_one_name_are_not_declared():
    assert output(ORDERS, step("rename_field", fields={"id": "host"})) == Schema((TOTAL,), open=True)


def test_renaming_keys_renames_a_structs_fields():
    before = Schema.of(a=types.List(types.Struct((("unitPrice", types.Numeric(5, 2)),))))
    after = Schema.of(a=types.List(types.Struct((("unit_price", types.Numeric(5, 2)),))))
    assert output(before, step("keys_case", mode="snake")) == after


def test_flatten_declares_a_structs_fields_and_leaves_those_of_json_open():
    before = Schema((ID, Column("s", types.Struct((("at", types.Date()),))), Column("j", types.Json())))
    assert output(before, step("flatten")) == Schema((ID, Column("s__at", types.Date())), open=True)


def test_explode_declares_its_elements_only_where_every_record_has_one():
    before = Schema((ID, Column("days", types.List(types.Date()))), key=("id",))
    days = Column("days", types.Date())
    assert output(before, step("explode", path="days", on_missing="drop")) == Schema((ID, days))
    assert output(before, step("explode", path="days")) == Schema((ID, replace(days, inferred=True)))


@pytest.mark.parametrize("query", [None, "FROM batch"])
def test_columns_from_json_stay_inferred_when_arrow_holds_them(query):
    made = apply([{"price": 20, "none": None}], sql(query) if query else step("drop", fields=["x"]))
    assert isinstance(made.column_values()["price"], pa.Array | pa.ChunkedArray)
    assert made.declared == UNKNOWN
    assert list(made.schema) == [
        Column("price", types.Integer(), inferred=True),
        Column("none", types.Null(), inferred=True),
    ]


def test_records_that_end_up_with_the_same_fields_give_columns():
    ragged = [{"a": 1}, {"a": 2, "b": 0}]
    assert apply(ragged, step("drop", fields=["x"])).column_values() is None
    assert list(as_list(apply(ragged, step("drop", fields=["b"])).column_values()["a"])) == [1, 2]


def test_json_text_from_a_driver_is_read_as_json():
    rows = [(JsonText('{"k": 1}'),), (JsonText("null"),), (None,)]
    batch = RowBatch(["j"], rows).with_schema(Schema.of(j=types.Json()))
    kept = apply(batch, step("filter", path="j.k", op="ne", value=1))
    assert as_list(kept.column_values()["j"]) == ["null", None]


@pytest.mark.parametrize(
    ("query", "columns"),
    [
        ("FROM batch WHERE total > 0 ORDER BY id LIMIT 5", ORDERS),
        ("SELECT HOST, b.total AS paid FROM Batch b", [HOST, named(TOTAL, "paid")]),
        ("SELECT * EXCLUDE (id) RENAME (host AS ip) FROM batch", [named(HOST, "ip"), TOTAL]),
        ("WITH w AS (SELECT host AS ip FROM batch) SELECT ip FROM (FROM w)", [named(HOST, "ip")]),
        ("SELECT batch.* FROM batch LEFT JOIN r USING (id)", ORDERS),
        ("SELECT host FROM r LEFT JOIN batch USING (id)", [nullable(HOST)]),
        ("SELECT host FROM batch FULL JOIN r USING (id)", [nullable(HOST)]),
        ("SELECT host FROM batch GROUP BY ROLLUP (host)", [nullable(HOST)]),
        ("SELECT id FROM r JOIN batch USING (id)", [Column("id", types.Integer())]),
        ("SELECT id FROM r NATURAL JOIN batch", [Column("id", types.Integer())]),
        ("SELECT * EXCLUDE (id, total) REPLACE ('x' AS host) FROM batch", [Column("host", types.String())]),
        ("SELECT host FROM (SELECT 'x' AS host, * FROM batch)", [Column("host", types.String())]),
        ("SELECT host FROM batch UNION ALL SELECT 'x'", [Column("host", types.String())]),
        ("WITH batch AS (SELECT 'x' AS host) FROM batch", [Column("host", types.String())]),
        ("SELECT host FROM (SELECT 'x', host AS h FROM batch) t(host)", [Column("host", types.String())]),
        ("SELECT id + 1 AS n FROM batch", [Column("n", types.Integer())]),
        ("SELECT sum(total) AS s FROM batch", [Column("s", types.Numeric(38, 2))]),
        (
            "SELECT uuid() u, [to_json(id)] j FROM batch",
            Schema.of(u=types.Uuid(), j=types.List(types.Json())),
        ),
    ],
)
def test_a_query_keeps_the_declaration_of_a_plain_reference_only(query, columns):
    transform = sql(query, relations=RATES)
    made = apply(RowBatch(ORDERS.names, [(1, "10.0.0.1", Decimal("1.50"))]).with_schema(ORDERS), transform)
    assert made.declared == output(ORDERS, transform) == Schema(tuple(columns))
    assert list(made.column_values()) == made.declared.names


def test_a_query_sees_a_column_of_nulls_as_its_declared_type():
    batch = RowBatch(ORDERS.names, [(1, "a", None)]).with_schema(ORDERS)
    made = apply(batch, sql("SELECT typeof(total) AS t FROM batch"))
    assert made.records() == [{"t": "DECIMAL(12,2)"}]


def test_a_cast_of_json_stays_declared_behind_a_query():
    cast = step("cast", fields={"at": "timestamp"})
    query = sql('SELECT "AT", n + 1 AS n FROM batch')
    made = apply([{"at": "2024-02-01T10:00:00+02:00", "n": 1}], cast, query)
    assert made.declared == Schema((Column("at", types.Timestamp(zoned=True)),), open=True)
    assert made.records() == [{"at": "2024-02-01T10:00:00+02:00", "n": 2}]


def test_a_result_that_depends_on_how_a_column_is_held_is_left_to_the_values():
    cast = step("cast", fields={"t": "timestamp"})
    query = sql("SELECT coalesce(t, 'never') AS seen, t[1:4] AS year FROM batch")
    assert apply({"t": [""]}, cast, query).schema == Schema.of(seen=types.String(), year=types.String())
    assert output(Schema.of(t=types.Timestamp()), sql("SELECT max(t) AS t FROM batch"))["t"].inferred


def test_a_relation_that_may_change_leaves_the_result_open():
    Path("r.csv").write_text("id,rate\n1,2\n")
    relations = [{"name": "r", "source": {"type": "csv", "path": "r.csv"}, "reload_on_change": True}]
    query = sql("FROM batch JOIN r USING (id)", relations=relations)
    assert output(ORDERS, query) == Schema(ORDERS.columns, open=True)

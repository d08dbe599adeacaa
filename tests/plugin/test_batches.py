from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faucet_tui import plugin as p
from faucet_tui.plugin import Column, RecordError, Schema, batch_of, batch_of_arrow
from faucet_tui.plugin.testing.driver import write_all
from faucet_tui.transforms.chain import chain
from faucet_tui.transforms.registry import config_model

ID = UUID(int=7)
MOMENT = datetime(2026, 3, 8, 7, 30, 0, 123456, UTC)
PRICE = Decimal("123456789012345678.120000")
COLUMNS = {
    # A type, a value, that value as it is read back from Parquet, and the DuckDB column that it makes.
    "count": (p.Integer(16), 7, 7, "SMALLINT"),
    "ratio": (p.Float(32), 0.5, 0.5, "FLOAT"),
    "price": (p.Numeric(24, 6), str(PRICE), PRICE, "DECIMAL(24,6)"),
    "day": (p.Date(), "2026-03-08", date(2026, 3, 8), "DATE"),
    "clock": (p.Time(), time(7, 30), time(7, 30), "TIME"),
    "moment": (p.Timestamp(zoned=True), MOMENT, MOMENT, "TIMESTAMP WITH TIME ZONE"),
    "id": (p.Uuid(), ID, ID, "UUID"),
    "blob": (p.Binary(), bytearray(b"\0\xff"), b"\0\xff", "BLOB"),
    "data": (p.Json(), "123", '"123"', "JSON"),
    "days": (p.List(p.Date()), (date(2026, 3, 8), None), [date(2026, 3, 8), None], "DATE[]"),
    "box": (p.Struct((("raw", p.Binary()),)), {"raw": b"\xff"}, {"raw": b"\xff"}, "STRUCT(raw BLOB)"),
    "sizes": (p.Map(p.Integer(), p.String()), {1: "a"}, [(1, "a")], "MAP(BIGINT, VARCHAR)"),
}
SCHEMA = Schema.of(**{name: column[0] for name, column in COLUMNS.items()})
GIVEN, READ, CREATED = ({name: column[at] for name, column in COLUMNS.items()} for at in (1, 2, 3))


def transformed(batch, type_name, **keys):
    return chain([config_model(type_name).model_validate(keys)])(batch)


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("with_transform", [False, True])
def test_typed_values_make_typed_columns(is_open, with_transform):
    batch = batch_of([{}, GIVEN], Schema(SCHEMA.columns, open=is_open))
    batch = transformed(batch, "drop", fields=["absent"]) if with_transform else batch
    write_all("parquet", batch, destination={"type": "local_path", "path": "out"})
    write_all("duckdb", batch, database="out.db", table_name="t")
    assert pq.read_table("out").to_pylist() == [dict.fromkeys(READ), READ]
    with duckdb.connect("out.db") as database:
        assert {
            row[0]: row[1].replace('"', "") for row in database.execute("DESCRIBE t").fetchall()
        } == CREATED
        values = database.execute("SELECT price, blob, data, box FROM t WHERE count = 7").fetchone()
    assert values == (PRICE, b"\0\xff", '"123"', {"raw": b"\xff"})


def test_typed_values_are_spelled_in_json_as_any_sources_are():
    schema = Schema.of(a=p.Numeric(), b=p.Float(32), c=p.Interval(), d=p.Timestamp(9), e=p.Json())
    record = {
        "a": "1.10",
        "b": 0.1,
        "c": timedelta(seconds=90),
        "d": "2026-03-08 07:30:00.123456789",
        "e": {"x": 1},
    }
    assert batch_of([record], schema).json_lines() == (
        b'{"a":1.10,"b":0.1,"c":"PT90S","d":"2026-03-08T07:30:00.123456789","e":{"x":1}}\n'
    )


def test_without_a_schema_dates_and_bytes_are_json_text():
    assert batch_of([{"day": date(2026, 3, 8), "blob": b"\xff"}]).records() == [
        {"day": "2026-03-08", "blob": "/w=="}
    ]


@pytest.mark.parametrize(
    ("type_", "value", "words"),
    [
        (p.Numeric(9, 2), Decimal("1.005"), "would round it"),
        (p.Integer(8), 300, "no room"),
        (p.Integer(), True, "the bool True"),
        (p.Integer(), "007", "plain number"),
        (p.Float(32), 0.123456789012, "would round it"),
        (p.String(), 5, "the int 5"),
        (p.String(), b"a", "the bytes"),
        (p.Binary(), "YQ==", "the str"),
        (p.Date(), MOMENT, "time of day"),
        (p.Timestamp(), MOMENT, "drop its time zone"),
        (p.Timestamp(zoned=True), datetime(2026, 3, 8), "guess its time zone"),
        (p.Timestamp(), 1772955000, "the int"),
        (p.Uuid(), "seven", "only a UUID"),
        (p.Json(), {"a": object()}, "JSON cannot hold"),
        (p.List(p.String()), ["a", 1], "the int 1"),
        (p.List(p.Integer()), [[1]], "the list"),
        (p.Struct((("a", p.Integer()),)), {"b": 1}, "the dict {'b': 1}"),
        (p.Map(p.String(), p.Integer(8)), {"a": 300}, "no room"),
    ],
)
def test_a_value_that_does_not_match_its_type_is_refused_by_name(type_, value, words):
    with pytest.raises(RecordError, match=f"^field 'odd': its type, .*{words}"):
        batch_of([{"odd": None}, {"odd": value}], Schema.of(odd=type_))


def test_an_undeclared_field_is_refused_rather_than_lost():
    with pytest.raises(RecordError, match=r"field 'totl': .* did you mean 'total'"):
        batch_of([{"total": 1}, {"totl": 2}], Schema.of(total=p.Integer()))


@pytest.mark.parametrize("record", [{}, {"id": None}, {"id": ""}])
def test_a_column_that_is_not_nullable_refuses_null(record):
    with pytest.raises(RecordError, match="field 'id': it is null or missing"):
        batch_of([record], Schema((Column("id", p.Integer(), nullable=False),)))


def test_an_open_schema_keeps_other_fields_as_json_and_missing_ones_missing():
    records = [{"day": "2026-03-08"}, {"other": date(2026, 3, 9)}]
    batch = batch_of(records, Schema((Column("day", p.Date()),), open=True))
    assert batch.records() == [{"day": date(2026, 3, 8)}, {"other": "2026-03-09"}]
    assert [column.type for column in batch.schema] == [p.Date(), p.String()]


def test_a_batch_does_not_change_with_the_records_that_it_was_made_from():
    record = {"tags": ["a"], "data": {"n": 1}}
    batch = batch_of([record], Schema.of(tags=p.List(p.String()), data=p.Json()))
    record["tags"].clear()
    record["data"].clear()
    assert batch.records() == [{"tags": ["a"], "data": {"n": 1}}]


@pytest.mark.parametrize("number", ["NaN", Decimal("Infinity")])
def test_a_decimal_that_json_lacks_is_refused_there(number):
    with pytest.raises(RecordError, match="field 'n'"):
        batch_of([{"n": number}], Schema.of(n=p.Numeric())).json_lines()


@pytest.mark.parametrize("form", [pa.table, pa.record_batch, dict])
def test_an_arrow_table_brings_its_types(form):
    batch = batch_of_arrow(form({"price": pa.array([PRICE], pa.decimal128(24, 6))}))
    assert (batch.schema, batch.records()) == (Schema.of(price=p.Numeric(24, 6)), [{"price": PRICE}])

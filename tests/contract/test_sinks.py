"""What every sink promises (data/sink.py, and rules 8 to 10)."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.sink import Write
from faucet_tui.data.table_batch import TableBatch
from tests.contract.harness import SinkHarness, each
from tests.support.connectors import build, opened_sink, write, write_all


def as_json(records):
    return JsonBatch.from_records(records)


def as_rows(records):
    return RowBatch(list(records[0]), [tuple(record.values()) for record in records])


def as_table(records):
    return TableBatch(pa.Table.from_pylist(records))


every_form = pytest.mark.parametrize("form", [as_json, as_rows, as_table])
each_replacing = each(SinkHarness, lambda harness: harness.replacing_keys is not None)


def notes(start, stop):
    return [{"id": index, "note": f"note {index}"} for index in range(start, stop)]


def keys_of(harness, replacing):
    return {**harness.keys(), **(harness.replacing_keys if replacing else {}), "replacing": replacing}


def opened(harness, *, replacing=False):
    return opened_sink(harness.type_name, **keys_of(harness, replacing))


def run(harness, *batches, replacing=False):
    write_all(harness.type_name, *batches, **keys_of(harness, replacing))


def meaning(found, sent, harness):
    """`found` as the type that was sent, where the destination had to spell it some other way."""
    if sent is None:
        return None if harness.holds_only_text and found == "" else found
    if isinstance(sent, bool):
        return {"true": True, "false": False}.get(found, found)
    if isinstance(sent, float):
        return float(found)
    if isinstance(sent, int | Decimal):
        return Decimal(str(found))
    if not isinstance(found, str) or isinstance(sent, str):
        return found
    if isinstance(sent, date):
        return type(sent).fromisoformat(found)
    return base64.b64decode(found) if isinstance(sent, bytes) else json.loads(found)


def assert_holds(harness, records):
    """A field that a record lacks may come back as null."""
    found = harness.read()
    assert len(found) == len(records)
    for row, record in zip(found, records, strict=True):
        understood = {name: meaning(value, record.get(name), harness) for name, value in row.items()}
        assert understood == dict.fromkeys(row) | record


def assert_exact_or_loud(harness, batches, field, form):
    """Each batch is a write. One that is refused must name the field, and leave nothing of itself."""
    accepted = []
    refusal = field
    with opened(harness) as sink:
        for records in batches:
            try:
                write(sink, form(records))
                accepted += records
            except FaucetError as error:
                refusal = str(error)
        sink.flush()
    assert field in refusal
    assert_holds(harness, accepted)
    return accepted


@each(SinkHarness)
def test_batches_of_every_form_arrive_in_order(harness):
    with opened(harness) as sink:
        write(sink, as_table(notes(0, 3)), as_json(notes(3, 5)))
        write(sink, as_rows(notes(5, 6)))
        write(sink, as_table(notes(0, 20)).slice(6, 9))
        sink.flush()
    assert_holds(harness, notes(0, 9))


@each(SinkHarness)
def test_batches_may_be_prepared_at_once_and_in_any_order(harness):
    with opened(harness) as sink, ThreadPoolExecutor(3) as pool:
        parcels = list(pool.map(sink.prepare, [as_json(notes(at, at + 5)) for at in range(25, -1, -5)]))
        for parcel in reversed(parcels):
            pool.submit(sink.write, Write([parcel])).result()
        sink.flush()
    assert_holds(harness, notes(0, 30))


@each(SinkHarness)
def test_values_follow_their_names_not_their_places(harness):
    swapped = [{"note": "second", "id": 2}]
    run(harness, as_rows(notes(1, 2)), as_rows(swapped), as_json([{"id": 3}]))
    assert_holds(harness, [*notes(1, 2), *swapped, {"id": 3}])


@each(SinkHarness)
def test_a_durable_write_is_there_before_the_sink_closes(harness):
    with opened(harness) as sink:
        for stop in (2, 4):
            write(sink, as_json(notes(stop - 2, stop)))
            if sink.buffered:
                sink.flush()
            assert sink.held_bytes == 0
            assert_holds(harness, notes(0, stop))


@each(SinkHarness)
def test_a_continuing_run_adds_to_the_last(harness):
    run(harness, as_json(notes(0, 2)))
    run(harness)
    run(harness, as_json(notes(2, 4)))
    assert_holds(harness, notes(0, 4))


@each(SinkHarness)
@every_form
def test_awkward_names_are_only_names_d10(harness, form):
    names = ['a"; DROP TABLE t; --', "select", "é 漢", "a,b", "a.b", "two\nlines", " padded ", "%s ?", "[x]"]
    records = [{name: f"value {index}" for index, name in enumerate(names)}]
    run(harness, form(records))
    assert_holds(harness, records)


@each(SinkHarness)
@every_form
def test_text_stays_text_d1(harness, form):
    texts = ["007", " a ", "NA", "null", "1e3", '5" disk', '"', "a\nb", "a\r\nb", "a\rb", "a,b", "\\N", "😀"]
    texts += ["2026-03-08 02:30:00", '{"a": 1}', "=1+1", "\x1b[31m", "\u2028", "", None]
    records = [{"id": index, "text": text} for index, text in enumerate(texts)]
    run(harness, form(records))
    assert_holds(harness, records)


@each(SinkHarness)
@pytest.mark.parametrize("form", [as_rows, as_table])
def test_ordinary_values_arrive_exactly(harness, form):
    record = {
        "whole": 2**63 - 1,
        "fraction": 0.1 + 0.2,
        "price": Decimal("19.99"),
        "flag": True,
        "day": date(2026, 3, 8),
        "moment": datetime(2026, 3, 8, 7, 30, 0, 123456, UTC),
        "blob": b"\x00\xff",
        "nested": {"list": [1, 2], "text": 'a"b'},
    }
    records = [record, dict.fromkeys(record)]
    run(harness, form(records))
    assert_holds(harness, records)


@each(SinkHarness, thorough=("kafka", "s3"))
@pytest.mark.parametrize("form", [as_json, as_rows])
@pytest.mark.parametrize("number", [Decimal("123456789012345678.123456"), 2**70, 0.5])
@pytest.mark.parametrize("same_batch", [True, False])
def test_an_odd_number_after_whole_ones_keeps_its_digits_or_fails_d3(harness, form, number, same_batch):
    whole, odd = [{"amount": index} for index in range(1000)], [{"amount": number}]
    assert_exact_or_loud(harness, [whole + odd] if same_batch else [whole, odd], "amount", form)


@each(SinkHarness)
@pytest.mark.parametrize("value", [float("inf"), "a\x00b", "\ud800"], ids=ascii)
def test_a_value_that_few_can_hold_is_kept_or_fails(harness, value):
    assert_exact_or_loud(harness, [[{"odd": value}]], "odd", as_rows)


@pytest.fixture(params=["America/New_York", "Asia/Kolkata"])
def local_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@each(SinkHarness, thorough=("kafka", "s3"))
@pytest.mark.parametrize("form", [as_rows, as_table])
def test_a_zoneless_timestamp_stays_zoneless_d4(harness, form, local_zone):
    records = [{"at": datetime(2026, 3, 8, 2, 30, 0, 123456)}]
    run(harness, form(records))
    assert_holds(harness, records)


@each(SinkHarness)
def test_a_late_field_is_kept_or_fails_d5(harness):
    first = [{"id": 1}, {"id": 2, "second": "b"}]
    accepted = assert_exact_or_loud(
        harness, [first, [{"id": 3, "later": "c"}], [{"id": 4}]], "later", as_json
    )
    assert accepted[:2] == first
    assert accepted[-1] == {"id": 4}


@each(SinkHarness)
def test_a_write_of_several_batches_is_all_or_nothing(harness):
    late = [{"id": 2, "later": "c"}]
    with opened(harness) as sink:
        write(sink, as_json(notes(0, 1)))
        try:
            write(sink, as_json(notes(1, 2)), as_json(late))
            expected = notes(0, 2) + late
        except FaucetError:
            expected = notes(0, 1)
        sink.flush()
    assert_holds(harness, expected)


@each_replacing
def test_replacing_shows_nothing_until_it_is_published(harness):
    run(harness, as_json(notes(0, 3)), replacing=True)
    with opened(harness, replacing=True) as sink:
        write(sink, as_json(notes(10, 12)))
        sink.flush()
        assert_holds(harness, notes(0, 3))
        sink.publish()
        assert_holds(harness, notes(10, 12))
    assert_holds(harness, notes(10, 12))


@each_replacing
def test_unpublished_output_is_discarded(harness):
    run(harness, as_json(notes(0, 3)), replacing=True)
    before = set(Path().rglob("*"))
    with opened(harness, replacing=True) as sink:
        write(sink, as_json(notes(10, 12)))
        sink.flush()
    assert set(Path().rglob("*")) == before
    assert_holds(harness, notes(0, 3))
    run(harness, as_json(notes(20, 21)), replacing=True)
    assert_holds(harness, notes(20, 21))


@each_replacing
def test_replacing_with_no_rows_empties_the_destination(harness):
    run(harness, as_json(notes(0, 3)), replacing=True)
    run(harness, replacing=True)
    assert_holds(harness, [])


@each(SinkHarness)
def test_a_sink_that_was_never_opened_can_be_closed_and_leaves_nothing(harness):
    build("sink", harness.type_name, **harness.keys()).close()
    assert list(Path().iterdir()) == []

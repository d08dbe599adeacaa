import time
from types import SimpleNamespace

import pytest

from faucet_tui.connectors.datagen import source as datagen
from faucet_tui.connectors.datagen.config import DatagenSourceConfig
from faucet_tui.data.arrow_schema import schema_of
from faucet_tui.data.source import Lag, NoData
from faucet_tui.plugin.testing.driver import build, opened_source, polls, read_all, records_of

FIRST = "storefront:0"


def events(**keys):
    return read_all(build("source", "datagen", tick_interval="0s", **keys))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(datagen, "time", clock)
    return clock


def test_events_have_spates_shapes():
    made = events(count=200)
    assert {(event["type"], *list(event)[1:]) for event in made} == {
        ("order_placed", "order_id", "customer_id", "region", "placed_at", "lines"),
        ("payment_captured", "order_id", "amount_cents"),
        ("refund_issued", "order_id", "amount_cents", "reason"),
    }
    assert {tuple(line) for event in made for line in event.get("lines", ())} == {
        ("sku", "qty", "unit_cents")
    }


def test_payments_follow_orders_refunds_follow_payments_and_none_repeats():
    earlier = {"payment_captured": "order_placed", "refund_issued": "payment_captured"}
    amounts = {}
    for event in events(count=2000):
        kind, order_id = event["type"], event["order_id"]
        assert (kind, order_id) not in amounts
        if kind == "order_placed":
            amounts[kind, order_id] = sum(line["qty"] * line["unit_cents"] for line in event["lines"])
        else:
            amounts[kind, order_id] = event["amount_cents"]
            assert event["amount_cents"] == amounts[earlier[kind], order_id]


def test_count_is_split_exactly_and_order_id_tells_the_partition():
    with opened_source("datagen", count=101, partitions=3, tick_interval="0s") as (source, feed):
        read = [records_of(polls(source, partition)) for partition in feed.partitions]
    assert feed.partitions == ["storefront:0", "storefront:1", "storefront:2"]
    assert list(map(len, read)) == [34, 34, 33]
    assert [{event["order_id"] % 3 for event in partition} for partition in read] == [{0}, {1}, {2}]


def test_at_the_default_rate_order_ids_reach_1000_in_five_seconds(clock):
    with opened_source("datagen") as (source, _):
        reader = source.reader("storefront:2", None)
        clock.now += 4.85
        assert max(event["order_id"] for event in reader.poll().batch.records()) == 998
        clock.now += 0.1
        assert reader.poll().batch.records()[0]["order_id"] == 1002


def test_the_seed_decides_the_events():
    assert events(count=40, seed=1) == events(count=40, seed=1, batch_size=3) != events(count=40, seed=2)


def test_clocks():
    assert [event["placed_at"] for event in events(count=2, partitions=1, epoch_ms=50)] == [50, 51]
    before = time.time_ns() // 10**6
    assert before <= events(count=4, clock="wall")[0]["placed_at"] <= time.time_ns() // 10**6


def test_events_are_released_by_the_tick_and_a_late_reader_catches_up(clock):
    with opened_source("datagen", tick_interval="1s", events_per_tick=5) as (source, _):
        assert source.lag(FIRST, 1000) == Lag()
        reader = source.reader(FIRST, 1000)
        assert reader.poll().position == 1020
        clock.now += 0.5
        assert reader.poll() is NoData.IDLE
        assert source.lag(FIRST, 1020) == Lag(records=0)
        clock.now += 3
        assert source.lag(FIRST, 1020) == Lag(records=15)
        assert [poll.batch.rows for poll in polls(source, FIRST, 1020)] == [15]


@pytest.mark.parametrize("position", [None, 15])
def test_the_first_batch_of_a_run_shows_every_field(clock, position):
    with opened_source("datagen", events_per_tick=1) as (source, _):
        first = source.reader(FIRST, position).poll().batch
    assert set(first.table().column_names) == {name for event in events(count=200) for name in event}


def test_a_throttled_count_is_never_exceeded(clock):
    with opened_source("datagen", count=25, partitions=1) as (source, _):
        reader = source.reader(FIRST, None)
        assert source.lag(FIRST, None) == Lag(records=25)
        clock.now += 60
        assert reader.poll().position == 25
        assert reader.poll() is NoData.END


def test_unthrottled_and_endless_has_no_lag_and_is_never_idle():
    with opened_source("datagen", tick_interval="0s", batch_size=4) as (source, _):
        reader = source.reader(FIRST, None)
        assert [reader.poll().position for _ in range(3)] == [4, 8, 12]
        assert source.lag(FIRST, 4) == Lag()


@pytest.mark.parametrize("position", [26, -1, "3", {"line": 3}])
def test_a_position_that_does_not_hold_starts_over(position):
    with opened_source("datagen", count=25, partitions=1, tick_interval="0s") as (source, _):
        assert len(records_of(polls(source, FIRST, position))) == 25


def test_avro_is_unsupported_and_count_must_reach_every_partition():
    problems = DatagenSourceConfig(encoding="avro", count=3).problems()
    assert [(each.keys, each.code) for each in problems] == [
        (("encoding",), "unsupported"),
        (("count",), "conflict"),
    ]


def test_the_declared_types_are_those_of_the_events():
    with opened_source("datagen", tick_interval="0s", count=200) as (source, _):
        [poll] = polls(source, FIRST)
        assert source.schema == poll.batch.declared
        assert source.schema.columns == schema_of(poll.batch.table().schema).columns

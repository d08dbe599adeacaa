import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faucet_tui.cli.samples import write_samples
from faucet_tui.config.loader import load_config
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.core.resources import bundled
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.schema import Date, Integer, Numeric, Schema
from faucet_tui.data.sink import Write
from faucet_tui.plugin.testing.driver import opened_sink, write, write_all
from tests.support.api import Answer, started
from tests.support.clickhouse import PASSWORD, USER, Clickhouse, clickhouse
from tests.support.processes import faucet, wait_until
from tests.support.untrusted import untrusted_server

__all__ = ["clickhouse"]

pytestmark = pytest.mark.xdist_group("clickhouse")

DEDUPLICATING = "ENGINE = MergeTree ORDER BY id SETTINGS non_replicated_deduplication_window = 100"


@pytest.fixture
def server(clickhouse):
    clickhouse.sql(f"CREATE TABLE t (id UInt32) {DEDUPLICATING}")
    return clickhouse


def batch(*records):
    return JsonBatch.from_records(records)


def ids(server):
    return [id_ for [id_] in server.rows("SELECT id FROM t ORDER BY id")]


def config_file(keys):
    source = {"type": "jsonl", "config": {"path": "in.jsonl"}}
    pipeline = {"source": source, "sink": {"type": "clickhouse", "config": keys}}
    Path("p.yaml").write_text(json.dumps({"version": 1, "name": "p", "pipeline": pipeline}))
    return Path("p.yaml")


@pytest.mark.thorough
def test_a_run_whose_replies_are_lost_stores_each_row_once(server):
    Path("in.jsonl").write_text("".join(f'{{"id": {id_}}}\n' for id_ in range(100)))
    server.faults += ["lose reply"] * 3
    done = faucet("run", config_file(server.keys()))
    assert done.returncode == 0, done.stderr
    assert "failed, and is being retried" in done.stderr
    assert len({insert["insert_deduplication_token"] for insert in server.inserts}) == 1
    assert (len(server.inserts), ids(server)) == (4, list(range(100)))


@pytest.mark.parametrize("keys", [{}, {"compression": "zstd"}, {"compression": "none", "async_insert": True}])
def test_equal_rows_are_dropped_only_under_the_same_token(server, keys):
    with opened_sink("clickhouse", **server.keys(**keys)) as sink:
        for token in ("a", "a", "b", "", ""):
            sink.write(Write([sink.prepare(batch({"id": 1}))], token=token))
    assert ids(server) == [1] * 4


@pytest.mark.parametrize("engine", ["MergeTree ORDER BY id", "Log"])
def test_a_table_that_cannot_deduplicate_draws_a_warning(server, caplog, engine):
    write_all("clickhouse", **server.keys())
    assert not caplog.records
    server.sql(f"CREATE TABLE plain (id UInt32) ENGINE = {engine}")
    write_all("clickhouse", **server.keys("plain"))
    assert "may be stored twice" in caplog.text


def test_the_next_replica_takes_over_and_is_kept(server):
    with Clickhouse(server.database) as replica:
        server.faults.append("lose reply")
        write_all("clickhouse", batch({"id": 1}), batch({"id": 2}), **server.keys(replicas=[replica.url]))
        assert (len(replica.inserts), ids(server)) == (2, [1, 2])


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ((500, 252), TransientError),
        ((200, 209), TransientError),
        ((500, 190), FaucetError),
        ((502, None), TransientError),
        ((403, 497), FaucetError),
        ((413, None), FaucetError),
    ],
)
def test_errors_are_classified_by_code(server, fault, kind):
    server.faults.append(fault)
    with pytest.raises(FaucetError, match=str(fault[1] or fault[0])) as caught:
        write_all("clickhouse", batch({"id": 1}), **server.keys())
    assert type(caught.value) is kind


def test_a_server_that_is_gone_may_come_back(server):
    with opened_sink("clickhouse", **server.keys()) as sink:
        server.close()
        with pytest.raises(TransientError, match=f"^clickhouse {server.url}: Connection refused$"):
            write(sink, batch({"id": 1}))


def test_a_wrong_password_is_permanent_and_not_shown(server):
    with pytest.raises(FaucetError, match="Authentication failed") as caught:
        write_all("clickhouse", **server.keys(password=PASSWORD + "!"))
    assert type(caught.value) is FaucetError
    assert PASSWORD not in str(caught.value)


def test_a_dropped_table_is_permanent_and_a_new_one_is_used(server):
    with opened_sink("clickhouse", **server.keys()) as sink:
        server.sql("DROP TABLE t")
        with pytest.raises(FaucetError, match=r"\(code 60\); create it") as caught:
            write(sink, batch({"id": 1}))
        assert type(caught.value) is FaucetError
        server.sql(f"CREATE TABLE t (id UInt32) {DEDUPLICATING}")
        write(sink, batch({"id": 2}))
    assert ids(server) == [2]


def test_a_constraint_fails_the_whole_write(server):
    server.sql("ALTER TABLE t ADD CONSTRAINT small CHECK id < 5")
    with opened_sink("clickhouse", **server.keys()) as sink, pytest.raises(FaucetError) as caught:
        write(sink, batch({"id": 1}), batch({"id": 9}))
    assert (type(caught.value), "(code 469)" in str(caught.value), ids(server)) == (RecordError, True, [])


def test_a_hung_insert_can_be_interrupted(server):
    server.faults.append("hang")
    with opened_sink("clickhouse", **server.keys()) as sink, ThreadPoolExecutor(1) as pool:
        hung = pool.submit(write, sink, batch({"id": 1}))
        wait_until(lambda: server.inserts)
        sink.interrupt(0)
        assert type(hung.exception()) is TransientError
        write(sink, batch({"id": 2}))
    assert ids(server) == [2]


def test_a_refused_batch_goes_through_once_its_column_is_added(server):
    with opened_sink("clickhouse", **server.keys()) as sink:
        delivery = Write([sink.prepare(batch({"id": 1, "note": "a"}))])
        with pytest.raises(RecordError, match="has no column 'note'"):
            sink.write(delivery)
        server.sql("ALTER TABLE t ADD COLUMN note String")
        sink.write(delivery)
    assert server.rows("SELECT * FROM t") == [[1, "a"]]


def test_a_column_that_was_narrowed_meanwhile_does_not_wrap(clickhouse):
    clickhouse.sql(f"CREATE TABLE t (id UInt32, n UInt32) {DEDUPLICATING}")
    with opened_sink("clickhouse", **clickhouse.keys()) as sink:
        clickhouse.sql("ALTER TABLE t MODIFY COLUMN n UInt8")
        with pytest.raises(RecordError, match="UInt8 and cannot hold 300"):
            write(sink, batch({"id": 1, "n": 300}))


@pytest.mark.parametrize(("keys", "warnings"), [({"on_unknown_field": "warn"}, 1), ({"columns": ["id"]}, 0)])
def test_fields_are_left_out_only_when_asked(server, caplog, keys, warnings):
    with opened_sink("clickhouse", **server.keys(**keys)) as sink:
        write(sink, batch({"id": 1, "note": "a"}), batch({"id": 2, "note": "b"}))
        with pytest.raises(RecordError, match="has no field that table"):
            write(sink, batch({"note": "c"}))
    assert (ids(server), caplog.text.count("'note'")) == ([1, 2], warnings)


def test_a_missing_field_takes_a_declared_default_and_no_other(clickhouse):
    columns = "id UInt32, a Nullable(UInt32) DEFAULT id + 10, b Nullable(UInt8), c UInt8 MATERIALIZED 1"
    clickhouse.sql(f"CREATE TABLE t ({columns}) {DEDUPLICATING}")
    with opened_sink("clickhouse", **clickhouse.keys()) as sink:
        write(sink, batch({"id": 1}, {"id": 2, "a": None, "b": 5}, {"id": 3, "a": 0}, {"id": 4}))
        with pytest.raises(RecordError, match="a record has no 'id'"):
            write(sink, batch({"a": 1}))
        with pytest.raises(RecordError, match="computes its column 'c'"):
            write(sink, batch({"id": 5, "c": 1}))
    expected = [[1, 11, None], [2, None, 5], [3, 0, None], [4, 14, None]]
    assert clickhouse.rows("SELECT * FROM t ORDER BY id") == expected


def test_names_with_backticks_are_only_names(clickhouse):
    clickhouse.sql(r"CREATE TABLE `a\`; DROP TABLE t; --` (`\`b\`` UInt8, `c\\` UInt8) ENGINE = Memory")
    write_all("clickhouse", batch({"`b`": 1, "c\\": 2}), **clickhouse.keys("a`; DROP TABLE t; --"))
    assert clickhouse.rows(r"SELECT * FROM `a\`; DROP TABLE t; --`") == [[1, 2]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "needs `url` or `host`"),
        ({"host": "a", "url": "http://a"}, "not both"),
        ({"url": "http://me:pw@a"}, "no credentials"),
        ({"url": "a:8123"}, "HTTP interface"),
        ({"host": "a", "async_insert": True, "wait_for_async_insert": False}, "may yet lose"),
        ({"host": "a", "settings": {"insert_deduplicate": 0}}, "the sink sets it"),
        ({"host": "a", "columns": ["x", "x"]}, "twice"),
    ],
)
def test_keys_that_cannot_work_are_diagnosed(keys, words):
    [found] = load_config(config_file({"table": "t", **keys})).diagnostics
    assert words in found.message


@pytest.mark.thorough
def test_the_sample_loads_the_table_that_its_comment_makes(clickhouse):
    write_samples(Path())
    config = Path("clickhouse_load.yaml")
    text = (bundled("sample_configs") / config).read_text()
    clickhouse.sql(" ".join(line[1:] for line in text.splitlines() if line.startswith("#   ")))
    for old, new in {
        "http://localhost:8123": clickhouse.url,
        "database: default": f"database: {clickhouse.database}",
        "user: default": f"user: {USER}",
        "# password": "password",
    }.items():
        assert old in text
        text = text.replace(old, new)
    config.write_text(text)
    done = faucet("run", config, env={**os.environ, "CLICKHOUSE_PASSWORD": PASSWORD})
    assert done.returncode == 0, done.stderr
    assert clickhouse.rows("SELECT toUInt32(count()) FROM customers") == [[60_000]]


def test_the_driver_repeats_no_insert_unannounced(server, caplog):
    server.faults.append("lose reply")
    with pytest.raises(TransientError):
        write_all("clickhouse", batch({"id": 1}), **server.keys())
    assert (len(server.inserts), caplog.text) == (1, "")


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (b"<html>Sign in</html>\n", TransientError, "Sign in"),
        (b"Code: 241. DB::Exception: No memory.\n", TransientError, r"No memory. \(code 241\)"),
        (b"Code: 497. DB::Exception: Denied.\n", FaucetError, r"Denied. \(code 497\)"),
    ],
)
def test_a_200_that_says_anything_is_no_receipt(server, reply, kind, words):
    server.faults.append(Answer(reply))
    with pytest.raises(FaucetError, match=words) as caught:
        write_all("clickhouse", batch({"id": 1}), **server.keys())
    assert type(caught.value) is kind


@pytest.mark.parametrize("status", [302, 303])
def test_a_redirect_is_not_followed(request, server, status):
    elsewhere = started(request)
    server.faults.append(Answer(status=status, headers={"Location": elsewhere.url}))
    with pytest.raises(FaucetError, match=str(status)):
        write_all("clickhouse", batch({"id": 1}), **server.keys())
    assert elsewhere.requests == []


def test_a_column_that_stopped_being_nullable_takes_no_default_for_null(clickhouse):
    clickhouse.sql(f"CREATE TABLE t (id UInt32, n Nullable(UInt32)) {DEDUPLICATING}")
    with opened_sink("clickhouse", **clickhouse.keys()) as sink:
        clickhouse.sql("ALTER TABLE t MODIFY COLUMN n UInt32 DEFAULT 7")
        with pytest.raises(RecordError, match="cannot hold null"):
            write(sink, batch({"id": 1, "n": None}))


def test_an_insert_into_too_many_partitions_is_not_waited_out(clickhouse):
    clickhouse.sql(f"CREATE TABLE t (id UInt32) {DEDUPLICATING.replace('ORDER', 'PARTITION BY id ORDER')}")
    keys = clickhouse.keys(settings={"max_partitions_per_insert_block": 1})
    with pytest.raises(FaucetError, match="Too many partitions") as caught:
        write_all("clickhouse", batch({"id": 1}, {"id": 2}), **keys)
    assert type(caught.value) is FaucetError


def test_a_views_constraint_blames_no_record_as_the_table_has_them_all(server):
    server.sql(f"CREATE TABLE fed (id UInt32, CONSTRAINT small CHECK id < 5) {DEDUPLICATING}")
    server.sql("CREATE MATERIALIZED VIEW feeding TO fed AS SELECT id FROM t")
    with pytest.raises(FaucetError, match="code 469") as caught:
        write_all("clickhouse", batch({"id": 1}, {"id": 9}), **server.keys())
    assert type(caught.value) is FaucetError


def test_a_certificate_that_is_not_trusted_is_not_waited_out():
    with untrusted_server() as url, pytest.raises(FaucetError, match="certificate") as caught:
        write_all("clickhouse", url=url, table="t")
    assert type(caught.value) is FaucetError


def test_one_error_lists_every_mismatch_with_statements_that_fix_them(clickhouse):
    clickhouse.sql(f"CREATE TABLE t (id UInt32, n Int16, price Decimal(4, 2)) {DEDUPLICATING}")
    rows = batch({"id": 1, "n": 1, "price": 1}, {"id": 2, "n": 70_000, "price": 1.125, "note": "a"})
    with opened_sink("clickhouse", **clickhouse.keys()) as sink:
        with pytest.raises(RecordError, match="3 mismatches") as caught:
            write(sink, rows)
        assert json.loads(caught.value.record)["id"] == 2
        for statement in re.findall(r"ALTER TABLE .*?(?=, or set|\. \(|\.$)", str(caught.value)):
            clickhouse.sql(statement)
        write(sink, rows)
    assert clickhouse.rows("SELECT n + 0.5, price, note FROM t WHERE id = 2") == [[70_000.5, 1.125, "a"]]


def test_declared_columns_are_compared_before_any_row(server):
    with opened_sink("clickhouse", **server.keys()) as sink, pytest.raises(FaucetError) as caught:
        sink.declare(Schema.of(id=Integer(), day=Date(), total=Numeric(12, 2)))
    assert "`day` Nullable(Date32)" in str(caught.value)
    assert "`total` Nullable(Decimal(12, 2))" in str(caught.value)


def test_evolve_adds_a_column_at_its_first_value(server):
    records = {"id": 1, "a`?%s": None}, {"id": 2, "a`?%s": 1.5}
    write_all("clickhouse", *map(batch, records), drift={"on_drift": "evolve"}, **server.keys())
    assert server.rows("SELECT * FROM t ORDER BY id") == [[1, None], [2, 1.5]]


def test_evolve_alters_no_table_that_passes_its_rows_on(server):
    server.sql(f"CREATE TABLE front AS t ENGINE = Buffer({server.database}, t, 1, 1, 1, 1, 1, 1, 1)")
    with pytest.raises(FaucetError, match="has no column 'note'"):
        write_all(
            "clickhouse", batch({"id": 1, "note": "a"}), drift={"on_drift": "evolve"}, **server.keys("front")
        )


@pytest.mark.parametrize(("on_drift", "error"), [("fail", FaucetError), ("quarantine", RecordError)])
def test_drift_fails_the_batch_or_rejects_the_record(server, on_drift, error):
    with pytest.raises(FaucetError) as caught:
        write_all("clickhouse", batch({"id": 1, "note": "a"}), drift={"on_drift": on_drift}, **server.keys())
    assert type(caught.value) is error


@pytest.mark.parametrize(("on_drift", "warnings"), [("warn", 1), ("ignore", 0)])
def test_drift_may_leave_a_field_out(server, caplog, on_drift, warnings):
    write_all("clickhouse", batch({"id": 1, "note": "a"}), drift={"on_drift": on_drift}, **server.keys())
    assert (ids(server), caplog.text.count("'note'")) == ([1], warnings)

import base64

import pytest

from faucet_tui.control.remote import scraper
from faucet_tui.control.remote.metrics import Series, interpret
from faucet_tui.control.remote.scraper import Endpoint, ScrapeHistory
from faucet_tui.core.errors import FaucetError
from tests.support.metrics import FAUCET_PAGE, full_snapshot, page_of, serving, spate_page
from tests.support.servers import free_port


def read(page):
    return interpret(Series(page.encode()), 1.8e9)


@pytest.mark.parametrize("name", ["p0", 'a "b", c=\\n}\n{é #', "[red]\x1b[2J\u2028x"])
def test_our_own_snapshot_survives_the_trip_through_its_metrics(name):
    sent = full_snapshot(name)
    reading = read(page_of(sent))
    run, progress = reading.run, reading.run.progress
    assert (reading.program, run.id, run.kind, run.pipeline) == ("faucet-tui", "one", "backfill", "orders")
    assert run.started_at == sent.started_at
    assert progress.partitions == sent.progress.partitions
    assert [(row.id, row.state, row.dlq, row.replacing) for row in progress.rows] == [
        ("a", "running", "jsonl", False),
        ("b", "failed", "jsonl", True),
    ]
    assert [effort.busy for effort in progress.rows[0].effort.values()] == [0.25, 0.5, 1]
    assert (progress.rows_read, progress.rows_written, progress.dead_letters) == (9, 7, 2)
    assert (progress.last_commit_s, progress.unacknowledged_s) == (2, 21)
    assert (progress.backfill.states, progress.backfill.paused) == ("qrddf", True)


def test_a_state_from_a_later_release_is_unknown():
    page = page_of(full_snapshot()).replace('state="idle"', 'state="dozing"')
    assert read(page).run.progress.partitions[1].state == "unknown"


def test_spate_gives_each_partitions_lag_and_blames_none_for_a_stall():
    reading = read(spate_page(stalled=42.5))
    run, progress = reading.run, reading.run.progress
    assert (run.pipeline, run.source, run.sink, run.start_known) == ("clicks", "kafka", "clickhouse", False)
    assert (progress.state, progress.rows_read, progress.rows_written) == ("running", 9000, 8000)
    assert [(one.id, one.lag) for one in progress.partitions] == [("0", 120), ("1", 45000)]
    for one in progress.partitions:
        assert one.state == "unknown"
        assert {one.pending, one.max_pending, one.stalled_s, one.rows_written, one.rate} == {None}
    assert reading.figures == {"most pending": "37 batches", "longest stall": "0:42", "retries": "4"}
    assert "does not say which" in progress.error


def test_spate_waiting_for_a_shard_is_an_error_though_no_timer_runs():
    assert read(spate_page()).run.progress.error is None
    page = spate_page().replace('shard="0"} 1\n', 'shard="0"} 0\n')
    assert "1 unhealthy shard" in read(page).run.progress.error


@pytest.mark.parametrize("value", ["NaN", "+Inf", "-1", "1e300"])
def test_a_value_that_is_no_figure_is_unknown(value):
    assert read(spate_page(stalled=value)).figures["longest stall"] == "unknown"


@pytest.mark.parametrize("page", [FAUCET_PAGE, "\ufeff" + FAUCET_PAGE.replace("\n", "\r\n\r\n").strip()])
def test_faucet_gives_rows_and_no_partitions(page):
    reading = read(page)
    progress = reading.run.progress
    assert [(row.id, row.state, row.sink, row.rows_written) for row in progress.rows] == [
        ("people", "running", "postgres", 450),
        ("deals", "completed", "csv", 40),
        ("notes", "failed", "csv", 0),
    ]
    assert [row.seconds for row in progress.rows] == [1e8, None, None]
    assert (progress.state, progress.dead_letters, progress.partitions) == ("running", 3, [])
    assert (reading.program, reading.figures, reading.run.started_at) == ("faucet", {"retries": "5"}, 1.7e9)


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("", "no metrics of"),
        ("node_load1 0.5\n", "no metrics of"),
        ("<html>hello</html>", "no metrics of"),
        ('spate_x{a="b} 1', "text format"),
        ("spate_x many", "text format"),
        ("spate_x{", "text format"),
        pytest.param("spate_x 1 " + "9" * 400, "text format", id="endless timestamp"),
    ],
)
def test_another_kind_of_page_is_named_as_such(page, words):
    with pytest.raises(FaucetError, match=words):
        read(page)


def test_rates_come_from_differences_and_survive_a_reset_and_a_loss():
    follower = ScrapeHistory()

    def rates(at, **counts):
        follower.saw(read(spate_page(**counts)), at)
        return follower.reading.run.progress.read_rate, follower.reading.run.progress.write_rate

    assert rates(0, read=1000, written=100) == (None, None)
    assert rates(2, read=1400, written=100) == (200, 0)
    assert rates(60, read=1400, written=100) == (0, 0)
    assert rates(61, read=50, written=20) == (None, None)
    assert rates(62, read=150, written=70) == (100, 50)
    follower.lost("gone")
    run = follower.reading.run
    assert (follower.cause, run.responding, run.progress.rows_read) == ("gone", False, 150)
    assert rates(63, read=9000, written=9000) == (None, None)
    assert (follower.cause, follower.reading.run.responding) == (None, True)


def test_each_partition_has_its_own_rate_within_one_run():
    follower, run = ScrapeHistory(), full_snapshot()
    for at, (run.id, run.progress.partitions[0].rows_written, rates) in enumerate(
        [("one", 7, [None, None]), ("one", 17, [10, 0]), ("two", 99, [None, None])]
    ):
        follower.saw(read(page_of(run)), at)
        assert [one.rate for one in follower.reading.run.progress.partitions] == rates


@pytest.mark.parametrize(
    ("typed", "path", "shown"),
    [
        ("{}", "/metrics", "{}"),
        (" http://{}/ ", "/metrics", "{}"),
        ("{}?token=hush", "/metrics?token=hush", "{}"),
        ("http://{}/a/metrics", "/a/metrics", "{}/a/metrics"),
    ],
)
async def test_an_address_is_completed(typed, path, shown):
    with serving("page") as server:
        target = Endpoint(typed.format(server.address))
        assert (await target.fetch(), target.name) == (b"page", shown.format(server.address))
        assert server.requests == [(path, None)]


async def test_credentials_are_sent_and_not_shown():
    with serving() as server:
        target = Endpoint(f"ops:hu%2Fsh@{server.address}")
        await target.fetch()
        assert server.requests[0][1] == "Basic " + base64.b64encode(b"ops:hu/sh").decode()
        assert target.name == server.address


@pytest.mark.parametrize(
    "typed", ["", "9090", "ftp://hush", "h:70000", "ops:hush/x@h:1", "ops:12/hush@h:1", "ops:1#hush@h"]
)
def test_a_bad_address_is_refused_without_being_quoted(typed):
    with pytest.raises(FaucetError, match="address") as refusal:
        Endpoint(typed)
    assert "hush" not in str(refusal.value)


async def test_each_failure_to_fetch_says_its_cause(monkeypatch):
    async def cause(address):
        with pytest.raises(FaucetError) as failure:
            await Endpoint(address).fetch()
        return str(failure.value)

    assert await cause(f"127.0.0.1:{free_port()}") == "Connection refused"
    with serving("x" * 2000) as server:
        monkeypatch.setattr(scraper, "MOST_BYTES", 1024)
        assert "larger than the limit" in await cause(server.address)
        for server.status, words in ((302, "not followed"), (401, "password"), (503, "HTTP 503")):
            assert words in await cause(server.address)
        assert {path for path, _ in server.requests} == {"/metrics"}
        monkeypatch.setattr(scraper, "TIMEOUT_S", 0.05)
        server.answering.clear()
        assert await cause(server.address) == "no answer within 50ms"

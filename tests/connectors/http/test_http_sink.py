import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.plugin.testing.driver import opened_sink, write, write_all
from tests.support.api import HANG_UP, Answer
from tests.support.inspection import config, csv_source, examined, failure, having
from tests.support.processes import faucet, wait_until


def batch(*numbers):
    return JsonBatch.from_records([{"id": number} for number in numbers])


def sent(api):
    return [request.json["id"] for request in api.requests]


def test_each_record_is_a_request_with_the_headers_and_credentials(api):
    auth = {"type": "bearer", "config": {"token": "hunter22"}}
    write_all("http", batch(1, 2), url=f"{api.url}/in?a=1", method="PUT", auth=auth, headers={"X-A": "b"})
    assert sent(api) == [1, 2]
    last = api.requests[-1]
    assert (last.method, last.target) == ("PUT", "/in?a=1")
    expected = {"Authorization": "Bearer hunter22", "X-A": "b", "Content-Type": "application/json"}
    assert {name: last.headers[name] for name in expected} == expected


@pytest.mark.parametrize(("batch_size", "sizes"), [(2, [2, 2, 1]), (0, [5])])
def test_an_array_holds_up_to_batch_size(api, batch_size, sizes):
    write_all("http", batch(*range(5)), url=api.url, batch_mode={"type": "Array"}, batch_size=batch_size)
    assert [len(request.json) for request in api.requests] == sizes


def test_requests_overlap_up_to_concurrency(api):
    together = threading.Barrier(3, timeout=20)
    api.answer = lambda request: together.wait()
    write_all("http", batch(*range(6)), url=api.url, concurrency=3, max_retries=0)
    assert sorted(sent(api)) == list(range(6))


@pytest.mark.parametrize(
    ("kind", "statuses"),
    [
        (TransientError, [408, 425, 429, 500, 503]),
        (RecordError, [400, 409, 413, 422]),
        (FaucetError, [401, 403, 404, 307, 501]),
    ],
)
def test_a_status_decides_the_kind_of_failure(api, other_api, kind, statuses):
    with opened_sink("http", url=api.url, max_retries=0) as sink:
        for status in statuses:
            api.script(Answer(b"because", status, {"Location": other_api.url}))
            with pytest.raises(FaucetError, match=f"{status}.*because") as raised:
                write(sink, batch(1))
            found = [
                one for one in (TransientError, RecordError, FaucetError) if isinstance(raised.value, one)
            ]
            assert found[0] is kind
    assert other_api.requests == []


def test_a_request_is_retried_alone(api):
    api.script(Answer(), HANG_UP, Answer())
    write_all("http", batch(1, 2, 3), url=api.url)
    assert sent(api) == [1, 2, 2, 3]


def test_a_repeated_write_leaves_out_what_arrived_but_not_its_equals(api):
    api.script(Answer(), Answer(status=503), Answer())
    with opened_sink("http", url=api.url, max_retries=0) as sink:
        with pytest.raises(TransientError):
            write(sink, batch(1, 2, 1))
        write(sink, batch(1, 2, 1))
        write(sink, batch(1))
    assert sent(api) == [1, 2, 2, 1, 1]


def test_a_long_retry_after_is_told_and_holds_the_next_write_until_interrupted(api):
    api.script(Answer(status=429, headers={"Retry-After": 600}))
    with opened_sink("http", url=api.url) as sink, ThreadPoolExecutor() as pool:
        with pytest.raises(TransientError, match="wait of 10m"):
            write(sink, batch(1))
        again = pool.submit(write, sink, batch(1))
        wait_until(lambda: sink.interrupt(0) or again.done())
        assert "interrupted" in str(again.exception())
    assert len(api.requests) == 1


def test_interrupt_ends_a_write_that_hangs_and_the_next_one_works(api):
    api.answer = api.hang
    with opened_sink("http", url=api.url, timeout=40) as sink, ThreadPoolExecutor() as pool:
        hung = pool.submit(write, sink, batch(1))
        wait_until(lambda: api.requests)
        sink.interrupt(0)
        assert isinstance(hung.exception(20), TransientError)
        api.script(Answer())
        write(sink, batch(2))
    assert sent(api) == [1, 2]


@pytest.mark.thorough
def test_a_refused_record_is_dead_lettered_and_the_others_arrive_once(api):
    api.answer = lambda request: Answer(status=422 if request.json["id"] == "5" else 200)
    document = json.loads(config(csv_source("id\n" + "\n".join("01234567")), ("http", {"url": api.url})))
    document["pipeline"]["dlq"] = {"sink": {"type": "jsonl", "config": {"path": "dead.jsonl"}}}
    Path("p.yaml").write_text(json.dumps(document))
    run = faucet("run", "p.yaml")
    assert [one for one in sent(api) if one != "5"] == list("0123467"), run.stderr
    assert json.loads(Path("dead.jsonl").read_text())["payload"] == {"id": "5"}


def test_the_doctor_sends_no_record(api):
    api.script(Answer(status=405), Answer(status=401), HANG_UP)
    parts = csv_source(), ("http", {"url": api.url})
    assert "answers" in having("ok", examined(*parts))["sink.url"]
    assert "401" in having("warning", examined(*parts))["sink.auth"]
    assert "server is up" in failure(examined(*parts), "sink.url")
    assert {(request.method, request.body) for request in api.requests} == {("OPTIONS", b"")}


@pytest.mark.parametrize("status", [403, 413])
def test_a_refusal_with_retry_after_is_not_the_records_fault(api, status):
    api.script(Answer(status=status, headers={"Retry-After": 0}), Answer())
    write_all("http", batch(1), url=api.url)
    assert sent(api) == [1, 1]


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Length": 9, "Connection": "close"},
        {"Content-Length": 2**40, "Connection": "close"},
        {"Content-Encoding": "gzip"},
    ],
)
def test_the_status_decides_though_the_rest_of_the_reply_is_damaged(api, headers):
    api.script(Answer(b"ok", 503, headers), Answer(b"ok", 200, headers))
    write_all("http", batch(1), url=api.url)
    assert sent(api) == [1, 1]


def test_progress_shows_while_a_write_is_under_way(api):
    with opened_sink("http", url=api.url) as sink:
        seen = []
        api.answer = lambda request: seen.append(sink.progress(0))
        write(sink, batch(1, 2, 3))
    assert len(set(seen)) == 3

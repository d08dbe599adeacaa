from datetime import date
from types import SimpleNamespace

import pytest

from faucet_tui.plugin import (
    Binary,
    FaucetError,
    Integer,
    NoData,
    Opening,
    PollingSource,
    PollingSourceConfig,
    RecordSink,
    Schema,
    TransientError,
    Write,
    base_classes,
    batch_of,
)
from faucet_tui.plugin.testing.driver import RecordingFeed, polls, records_of


class PagesConfig(PollingSourceConfig):
    type_name = "pages"


class Logged:
    def connect(self):
        self.calls.append("connect")

    def disconnect(self):
        self.calls.append("disconnect")


class Pages(Logged, PollingSource):
    """Gives or raises each of its answers in turn."""

    def __init__(self, *answers, **keys):
        super().__init__(PagesConfig(**keys))
        self.answers, self.calls = list(answers), []
        self.open(RecordingFeed())

    def fetch(self, position, limit):
        self.calls.append((position, limit))
        if isinstance(answer := self.answers.pop(0), Exception):
            raise answer
        return answer


def test_it_reads_from_the_saved_position_until_nothing_is_new():
    source = Pages(([{"n": 5}], 5), ([{"n": 6}], 6), ([], 6), batch_size=1)
    found = polls(source, "pages", 4)
    assert (records_of(found), [poll.position for poll in found]) == ([{"n": 5}, {"n": 6}], [5, 6])
    assert source.calls == ["connect", (4, 1), (5, 1), (6, 1)]


def test_a_position_that_moves_with_no_records_is_kept_and_ends_the_read():
    reader = Pages(([], "new token")).reader("pages", "old token")
    poll = reader.poll()
    assert (poll.batch, poll.position, reader.poll()) == (None, "new token", NoData.END)


@pytest.mark.parametrize("nothing", [([], None), NoData.IDLE])
def test_under_follow_it_waits_for_the_interval_and_only_end_ends_it(monkeypatch, nothing):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(base_classes, "time", clock)
    source = Pages(nothing, ([{"n": 1}], 1), NoData.END, follow=True, poll_interval="30s")
    reader = source.reader("pages", None)
    assert reader.poll() is NoData.IDLE
    clock.monotonic = lambda: 129
    assert (reader.poll(), len(source.answers)) == (NoData.IDLE, 2)
    clock.monotonic = lambda: 130
    assert (reader.poll().position, reader.poll()) == (1, NoData.END)


def test_fetch_cannot_change_a_position_that_is_pending():
    class InPlace(Pages):
        def fetch(self, position, limit):
            position["page"] += 1
            return [{}], position

    reader = InPlace().reader("pages", {"page": 0})
    assert [poll.position for poll in (reader.poll(), reader.poll())] == [{"page": 1}, {"page": 2}]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (([{"n": 1}], 3), "position 3, from which they would be read again"),
        (([{"n": 1}], None), "position null, from which they would be read again"),
        (([{"n": 1}], date(2026, 3, 8)), "cannot be saved.*plain JSON"),
        ([{"n": 1}, {"n": 2}], "a list; return a pair"),
        (None, "a NoneType; return a pair"),
        (([(1, 2)], 4), "a tuple as a record"),
    ],
)
def test_a_mistake_in_fetch_is_explained(answer, words):
    with pytest.raises(FaucetError, match=f"Pages.fetch gave .*{words}"):
        Pages(answer).reader("pages", 3).poll()


def test_only_the_records_that_break_the_schema_are_bad():
    source = Pages(([{"n": 1}, {"n": "two"}, {"n": "three", "raw": b"\xff"}], 9))
    source.schema = Schema.of(n=Integer(), raw=Binary())
    poll = source.reader("pages", 6).poll()
    assert (poll.batch.records(), poll.batch.declared) == ([{"n": 1, "raw": None}], source.schema)
    assert [(bad.place, bad.text) for bad in poll.bad] == [
        ("record 2 after position 6", '{"n":"two"}'),
        ("record 3 after position 6", "{'n': 'three', 'raw': b'\\xff'}"),
    ]
    assert poll.bad[0].reason.startswith("field 'n'")


def test_a_source_connects_again_after_a_transient_error():
    source = Pages(TransientError("lost"), ([], None))
    with pytest.raises(TransientError):
        polls(source, "pages")
    polls(source, "pages")
    source.close()
    source.close()
    assert source.calls == ["connect", (None, 1000), "disconnect"] * 2


class Queue(Logged, RecordSink):
    def __init__(self):
        super().__init__(None)
        self.calls = []

    def write_records(self, records):
        self.calls.append([record.pop("n") for record in records])
        if len(self.calls) == 2:
            raise TransientError("lost")


def test_a_sink_gets_a_retried_write_whole_on_a_new_connection():
    sink, schema = Queue(), Schema.of(n=Integer())
    sink.open(Opening())
    write = Write([sink.prepare(batch_of([{"n": 1}])), sink.prepare(batch_of([{"n": 2}], schema))])
    with pytest.raises(TransientError):
        sink.write(write)
    sink.write(write)
    sink.close()
    assert sink.calls == ["connect", [1, 2], "disconnect"] * 2


def test_a_sink_that_only_appends_refuses_to_replace():
    with pytest.raises(FaucetError, match="only appends"):
        Queue().open(Opening(replacing=True))

"""What every source promises (data/source.py)."""

import json
from pathlib import Path

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.source import Lag, NoData
from tests.contract.harness import SourceHarness, each
from tests.support.connectors import RecordingFeed, build, opened_source, polls, read_all, records_of

NOTES = ("plain", "007", " a ", "NA", '5" disk', "two\nlines", "é, 漢", "")
RECORDS = [{"id": index, "note": NOTES[index % len(NOTES)]} for index in range(47)]


def opened(harness, **keys):
    return opened_source(harness.type_name, **harness.keys(), **keys)


@each(SourceHarness)
@pytest.mark.parametrize("batch_size", [None, 0, 1, 7])
def test_every_record_comes_once_and_in_order(harness, batch_size):
    stocked = harness.stock(RECORDS)
    with opened(harness, batch_size=batch_size) as (source, feed):
        assert feed.last
        assert len(set(feed.partitions)) == len(feed.partitions)
        places = [list(map(stocked.index, records_of(polls(source, each)))) for each in feed.partitions]
    assert all(partition == sorted(partition) for partition in places)
    assert sorted(place for partition in places for place in partition) == list(range(len(RECORDS)))


@each(SourceHarness)
def test_no_batch_is_larger_than_batch_size(harness):
    harness.stock(RECORDS)
    with opened(harness, batch_size=7) as (source, feed):
        batches = [poll.batch for each in feed.partitions for poll in polls(source, each) if poll.batch]
    assert max(batch.rows for batch in batches) == 7
    assert all(batch.rows == len(batch.records()) for batch in batches)


@each(SourceHarness, thorough=("kafka",))
def test_a_new_run_resumes_from_every_stored_position(harness):
    harness.stock(RECORDS)
    with opened(harness, batch_size=7) as (source, feed):
        read = {partition: polls(source, partition) for partition in feed.partitions}
    for partition, all_polls in read.items():
        whole = records_of(all_polls)
        for index, poll in enumerate(all_polls):
            stored = json.loads(json.dumps(poll.position, allow_nan=False))
            assert stored is not None
            assert stored == poll.position
            with opened(harness, batch_size=5) as (again, _):
                rest = records_of(polls(again, partition, stored))
            done = len(records_of(all_polls[: index + 1]))
            earliest = max(0, done - harness.repeats_on_resume) if again.resumable else 0
            assert rest in [whole[start:] for start in range(earliest, done + 1)]


@each(SourceHarness)
def test_a_reader_reopened_in_the_same_run_loses_nothing(harness):
    harness.stock(RECORDS)
    with opened(harness, batch_size=7) as (source, feed):
        partition = feed.partitions[0]
        whole = records_of(polls(source, partition))
        reader = source.reader(partition, None)
        first = reader.poll()
        reader.close()
        rest = records_of(polls(source, partition, first.position))
    assert records_of([first]) + rest[len(rest) - len(whole) + first.batch.rows :] == whole


@each(SourceHarness)
def test_a_partition_ends(harness):
    harness.stock(RECORDS)
    with opened(harness) as (source, feed):
        reader = source.reader(feed.partitions[0], None)
        while not isinstance(poll := reader.poll(), NoData):
            pass
        reader.close()
    assert poll is NoData.END


@each(SourceHarness)
def test_positions_have_labels_and_lag_never_grows(harness):
    harness.stock(RECORDS)
    with opened(harness, batch_size=7) as (source, feed):
        source.refresh()
        for partition in feed.partitions:
            before = source.lag(partition, None)
            positions = [poll.position for poll in polls(source, partition)]
            assert all(0 < len(source.label(position)) <= 40 for position in positions)
            lags = [before, *(source.lag(partition, position) for position in positions)]
            assert all(isinstance(lag, Lag) for lag in lags)
            assert not any(lags[-1])
            for measures in zip(*lags, strict=True):
                known = [measure for measure in measures if measure is not None]
                assert known == sorted(known, reverse=True)
            source.commit({partition: positions[-1]})


@each(SourceHarness, lambda harness: harness.can_be_empty)
def test_empty_input_gives_no_records(harness):
    harness.stock([])
    assert read_all(build("source", harness.type_name, **harness.keys())) == []


@each(SourceHarness, lambda harness: harness.can_be_missing)
def test_missing_input_is_a_clear_error_and_close_still_works(harness):
    source = build("source", harness.type_name, **harness.keys())
    with pytest.raises(FaucetError):
        source.open(RecordingFeed())
    source.close()
    assert list(Path().iterdir()) == []


@each(SourceHarness)
def test_a_source_that_was_never_opened_can_be_interrupted_and_closed(harness):
    source = build("source", harness.type_name, **harness.keys())
    source.interrupt()
    source.close()
    assert list(Path().iterdir()) == []

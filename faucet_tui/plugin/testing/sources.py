"""Tests what every source promises (data/source.py)."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.batch import Record
from faucet_tui.data.source import Lag, NoData, Poll, Source
from faucet_tui.plugin.base_classes import PollingSource
from faucet_tui.plugin.testing.driver import (
    Contract,
    RecordingFeed,
    build,
    opened_source,
    polls,
    read_all,
    records_of,
    validated,
)

NOTES = ("plain", "007", " a ", "NA", '5" disk', "two\nlines", "é, 漢", "")
RECORDS: list[Record] = [{"id": index, "note": NOTES[index % len(NOTES)]} for index in range(47)]


class SourceContract(Contract):
    """Tests a source. Subclass it as `Test...`, with `type_name`, `config` and `seed`."""

    can_be_empty = True

    can_be_missing = True
    """Whether it fails until `seed` has been called."""

    repeats_on_resume = 0
    """How many records before a position a reader may give again."""

    def seed(self, records: list[Record]) -> list[Record]:
        """Stores the records, or as many others, for the source to read.

        Returns them as the source should give them, in each partition's order.
        """
        raise NotImplementedError(f"{type(self).__name__} must define seed(records)")

    def _opened(self, **keys: Any) -> AbstractContextManager[tuple[Source, RecordingFeed]]:
        return opened_source(self.type_name, **self.config() | keys)

    @pytest.mark.parametrize("batch_size", [None, 0, 1, 7])
    def test_every_record_comes_once_and_in_order(self, batch_size: int | None) -> None:
        seeded = self.seed(RECORDS)
        with self._opened(batch_size=batch_size) as (source, feed):
            assert feed.last
            assert len(set(feed.partitions)) == len(feed.partitions)
            places = [list(map(seeded.index, records_of(polls(source, each)))) for each in feed.partitions]
        assert all(partition == sorted(partition) for partition in places)
        assert sorted(place for partition in places for place in partition) == list(range(len(RECORDS)))

    def test_batches_keep_to_batch_size_and_to_the_schema(self) -> None:
        self.seed(RECORDS)
        with self._opened(batch_size=7) as (source, feed):
            batches = [poll.batch for each in feed.partitions for poll in polls(source, each) if poll.batch]
            schema = source.schema
        assert max(batch.rows for batch in batches) == 7
        assert all(batch.rows == len(batch.records()) for batch in batches)
        declared = {column.name: column.type for column in schema}
        for batch in batches if schema.complete else ():
            found = {column.name: column.type for column in batch.declared}
            assert found == declared, "give each batch the source's schema: batch_of(records, schema)"

    def test_a_new_run_resumes_from_every_stored_position(self) -> None:
        self.seed(RECORDS)
        with self._opened(batch_size=7) as (source, feed):
            read = {partition: polls(source, partition) for partition in feed.partitions}
        for partition, all_polls in read.items():
            whole = records_of(all_polls)
            for index, poll in enumerate(all_polls):
                stored = json.loads(json.dumps(poll.position, allow_nan=False))
                assert stored is not None
                assert stored == poll.position
                with self._opened(batch_size=5) as (again, _):
                    rest = records_of(polls(again, partition, stored))
                done = len(records_of(all_polls[: index + 1]))
                earliest = max(0, done - self.repeats_on_resume) if again.resumable else 0
                assert rest in [whole[start:] for start in range(earliest, done + 1)]

    def test_a_reader_reopened_in_the_same_run_loses_nothing(self) -> None:
        self.seed(RECORDS)
        with self._opened(batch_size=7) as (source, feed):
            partition = feed.partitions[0]
            whole = records_of(polls(source, partition))
            reader = source.reader(partition, None)
            first = reader.poll()
            reader.close()
            assert isinstance(first, Poll)
            rest = records_of(polls(source, partition, first.position))
        head = records_of([first])
        assert head + rest[len(rest) - len(whole) + len(head) :] == whole

    def test_a_partition_ends_unless_the_source_is_endless(self) -> None:
        self.seed(RECORDS)
        with self._opened() as (source, feed):
            reader = source.reader(feed.partitions[0], None)
            while not isinstance(poll := reader.poll(), NoData):
                pass
            reader.close()
        endless = validated("source", self.type_name, **self.config()).endless
        assert poll is (NoData.IDLE if endless else NoData.END)

    def test_positions_have_labels_and_lag_never_grows(self) -> None:
        self.seed(RECORDS)
        with self._opened(batch_size=7) as (source, feed):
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

    def test_empty_input_gives_no_records(self) -> None:
        if not self.can_be_empty:
            pytest.skip("its input cannot be empty")
        self.seed([])
        assert read_all(build("source", self.type_name, **self.config())) == []

    def test_missing_input_is_a_clear_error_and_close_still_works(self) -> None:
        if not self.can_be_missing:
            pytest.skip("its input cannot be missing")
        source = build("source", self.type_name, **self.config())
        if isinstance(source, PollingSource):  # It may do no I/O until its first fetch.
            with pytest.raises((FaucetError, OSError)):
                read_all(source)
        else:
            with pytest.raises(FaucetError):
                source.open(RecordingFeed())
        source.close()
        assert list(Path().iterdir()) == []

    def test_a_source_that_was_never_opened_can_be_interrupted_and_closed(self) -> None:
        source = build("source", self.type_name, **self.config())
        source.interrupt()
        source.close()
        assert list(Path().iterdir()) == []

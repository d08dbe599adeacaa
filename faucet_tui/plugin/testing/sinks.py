"""Tests what every sink promises (data/sink.py, and rules 8 to 10)."""

import base64
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data import schema as types
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.sink import Sink, Write
from faucet_tui.plugin.batches import batch_of
from faucet_tui.plugin.testing.driver import Contract, build, opened_sink, validated, write, write_all

Form = Callable[[list[Record]], Batch]

_RECORD: Record = {
    "whole": 2**63 - 1,
    "fraction": 0.1 + 0.2,
    "price": Decimal("19.99"),
    "flag": True,
    "day": date(2026, 3, 8),
    "moment": datetime(2026, 3, 8, 7, 30, 0, 123456, UTC),
    "blob": b"\x00\xff",
    "nested": {"list": [1, 2], "text": 'a"b'},
}
_ORDINARY = [_RECORD, dict.fromkeys(_RECORD)]
_SCHEMA = types.Schema.of(
    whole=types.Integer(),
    fraction=types.Float(),
    price=types.Numeric(9, 2),
    flag=types.Boolean(),
    day=types.Date(),
    moment=types.Timestamp(zoned=True),
    blob=types.Binary(),
    nested=types.Json(),
)


def as_json(records: list[Record]) -> Batch:
    return JsonBatch.from_records(records)


def as_rows(records: list[Record]) -> Batch:
    return RowBatch(list(records[0]), [tuple(record.values()) for record in records])


def as_table(records: list[Record]) -> Batch:
    import pyarrow as pa

    from faucet_tui.data.table_batch import TableBatch

    return TableBatch(pa.Table.from_pylist(records))


every_form = pytest.mark.parametrize("form", [as_json, as_rows, as_table])


def notes(start: int, stop: int) -> list[Record]:
    return [{"id": index, "note": f"note {index}"} for index in range(start, stop)]


def meaning(found: Any, sent: Any, holds_only_text: bool) -> Any:
    """Gives `found` as the type that was sent, where the destination had to spell it some other way."""
    if sent is None:
        return None if holds_only_text and found == "" else found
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


class SinkContract(Contract):
    """Tests a sink that appends. Subclass it as `Test...`, with `type_name`, `config` and `read`."""

    holds_only_text = False
    """Whether a null comes back as empty text, as from a CSV file."""

    awkward_names: Sequence[str] = (
        'a"; DROP TABLE t; --',
        "select",
        "é 漢",
        "a,b",
        "a.b",
        "two\nlines",
        " padded ",
        "%s ?",
        "[x]",
    )
    """Field names that must arrive as they are. Leave out any that the destination cannot have."""

    def read(self) -> list[Record]:
        """Gives the records that another program would find there now, in order, without the sink's code."""
        raise NotImplementedError(f"{type(self).__name__} must define read()")

    def _keys(self, replacing: bool) -> dict[str, Any]:
        return self.config()

    def _opened(self, *, replacing: bool = False) -> AbstractContextManager[Sink[Any]]:
        return opened_sink(self.type_name, replacing=replacing, **self._keys(replacing))

    def _run(self, *batches: Batch, replacing: bool = False) -> None:
        write_all(self.type_name, *batches, replacing=replacing, **self._keys(replacing))

    def _assert_holds(self, records: Sequence[Record]) -> None:
        """Compares the destination with the records. A field that one lacks may come back as null."""
        found = self.read()
        assert len(found) == len(records)
        for row, record in zip(found, records, strict=True):
            understood = {
                name: meaning(value, record.get(name), self.holds_only_text) for name, value in row.items()
            }
            assert understood == dict.fromkeys(row) | record

    def _assert_exact_or_loud(self, batches: Sequence[list[Record]], field: str, form: Form) -> list[Record]:
        """Writes each batch. One that is refused must name the field, and leave nothing of itself."""
        accepted: list[Record] = []
        refusal = field
        with self._opened() as sink:
            for records in batches:
                try:
                    write(sink, form(records))
                    accepted += records
                except FaucetError as error:
                    refusal = str(error)
            sink.flush()
        assert field in refusal
        self._assert_holds(accepted)
        return accepted

    @pytest.fixture(params=["America/New_York", "Asia/Kolkata"])
    def local_zone(self, request: pytest.FixtureRequest) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", request.param)
            time.tzset()
            yield
        time.tzset()

    def test_batches_of_every_form_arrive_in_order(self) -> None:
        with self._opened() as sink:
            write(sink, as_table(notes(0, 3)), as_json(notes(3, 5)))
            write(sink, as_rows(notes(5, 6)))
            write(sink, as_table(notes(0, 20)).slice(6, 9))
            sink.flush()
        self._assert_holds(notes(0, 9))

    def test_batches_may_be_prepared_at_once_and_in_any_order(self) -> None:
        with self._opened() as sink, ThreadPoolExecutor(3) as pool:
            payloads = list(pool.map(sink.prepare, [as_json(notes(at, at + 5)) for at in range(25, -1, -5)]))
            for payload in reversed(payloads):
                pool.submit(sink.write, Write([payload])).result()
            sink.flush()
        self._assert_holds(notes(0, 30))

    def test_values_follow_their_names_not_their_places(self) -> None:
        swapped = [{"note": "second", "id": 2}]
        self._run(as_rows(notes(1, 2)), as_rows(swapped), as_json([{"id": 3}]))
        self._assert_holds([*notes(1, 2), *swapped, {"id": 3}])

    def test_a_durable_write_is_there_before_the_sink_closes(self) -> None:
        with self._opened() as sink:
            for stop in (2, 4):
                write(sink, as_json(notes(stop - 2, stop)))
                if sink.buffered:
                    sink.flush()
                assert sink.held_bytes == 0
                self._assert_holds(notes(0, stop))

    def test_a_continuing_run_adds_to_the_last(self) -> None:
        self._run(as_json(notes(0, 2)))
        self._run()
        self._run(as_json(notes(2, 4)))
        self._assert_holds(notes(0, 4))

    @every_form
    def test_awkward_names_are_only_names(self, form: Form) -> None:
        records = [{name: f"value {index}" for index, name in enumerate(self.awkward_names)}]
        self._run(form(records))
        self._assert_holds(records)

    @every_form
    def test_text_stays_text(self, form: Form) -> None:
        texts: list[str | None] = [
            "007",
            " a ",
            "NA",
            "null",
            "1e3",
            '5" disk',
            '"',
            "a\nb",
            "a\r\nb",
            "a\rb",
            "a,b",
            "\\N",
            "😀",
        ]
        texts += ["2026-03-08 02:30:00", '{"a": 1}', "=1+1", "\x1b[31m", "\u2028", "", None]
        records: list[Record] = [{"id": index, "text": text} for index, text in enumerate(texts)]
        self._run(form(records))
        self._assert_holds(records)

    @pytest.mark.parametrize("form", [as_rows, as_table])
    def test_ordinary_values_arrive_exactly(self, form: Form) -> None:
        self._run(form(_ORDINARY))
        self._assert_holds(_ORDINARY)

    def test_values_of_a_declared_schema_arrive_exactly(self) -> None:
        with self._opened() as sink:
            sink.declare(_SCHEMA)
            write(sink, batch_of(_ORDINARY, _SCHEMA))
            sink.flush()
        self._assert_holds(_ORDINARY)

    @pytest.mark.parametrize("form", [as_json, as_rows])
    @pytest.mark.parametrize("number", [Decimal("123456789012345678.123456"), 2**70, 0.5])
    @pytest.mark.parametrize("same_batch", [True, False])
    def test_an_odd_number_after_whole_ones_keeps_its_digits_or_fails(
        self, form: Form, number: object, same_batch: bool
    ) -> None:
        whole: list[Record] = [{"amount": index} for index in range(1000)]
        odd = [{"amount": number}]
        self._assert_exact_or_loud([whole + odd] if same_batch else [whole, odd], "amount", form)

    @pytest.mark.parametrize("value", [float("inf"), "a\x00b", "\ud800"], ids=ascii)
    def test_a_value_that_few_can_hold_is_kept_or_fails(self, value: object) -> None:
        self._assert_exact_or_loud([[{"odd": value}]], "odd", as_rows)

    @pytest.mark.parametrize("form", [as_rows, as_table])
    def test_a_zoneless_timestamp_stays_zoneless(self, form: Form, local_zone: None) -> None:
        records = [{"at": datetime(2026, 3, 8, 2, 30, 0, 123456)}]
        self._run(form(records))
        self._assert_holds(records)

    def test_a_late_field_is_kept_or_fails(self) -> None:
        first: list[Record] = [{"id": 1}, {"id": 2, "second": "b"}]
        accepted = self._assert_exact_or_loud(
            [first, [{"id": 3, "later": "c"}], [{"id": 4}]], "later", as_json
        )
        assert accepted[:2] == first
        assert accepted[-1] == {"id": 4}

    def test_a_write_of_several_batches_is_all_or_nothing(self) -> None:
        late = [{"id": 2, "later": "c"}]
        with self._opened() as sink:
            write(sink, as_json(notes(0, 1)))
            try:
                write(sink, as_json(notes(1, 2)), as_json(late))
                expected = notes(0, 2) + late
            except FaucetError:
                expected = notes(0, 1)
            sink.flush()
        self._assert_holds(expected)

    def test_a_sink_that_was_never_opened_can_be_closed_and_leaves_nothing(self) -> None:
        build("sink", self.type_name, **self.config()).close()
        assert list(Path().iterdir()) == []


class ReplacingSinkContract(SinkContract):
    """Tests a sink that can also replace its output. A subclass adds `replacing_config`."""

    def replacing_config(self) -> dict[str, Any]:
        """Gives the keys that differ from `config` for a run that replaces."""
        raise NotImplementedError(f"{type(self).__name__} must define replacing_config()")

    def _keys(self, replacing: bool) -> dict[str, Any]:
        return self.config() | (self.replacing_config() if replacing else {})

    def test_the_config_says_when_it_replaces(self) -> None:
        assert validated("sink", self.type_name, **self._keys(replacing=True)).replaces
        assert validated("sink", self.type_name, **self._keys(replacing=False)).replaces is None

    def test_replacing_shows_nothing_until_it_is_published(self) -> None:
        self._run(as_json(notes(0, 3)), replacing=True)
        with self._opened(replacing=True) as sink:
            write(sink, as_json(notes(10, 12)))
            sink.flush()
            self._assert_holds(notes(0, 3))
            sink.publish()
            self._assert_holds(notes(10, 12))
        self._assert_holds(notes(10, 12))

    def test_unpublished_output_is_discarded(self) -> None:
        self._run(as_json(notes(0, 3)), replacing=True)
        before = set(Path().rglob("*"))
        with self._opened(replacing=True) as sink:
            write(sink, as_json(notes(10, 12)))
            sink.flush()
        assert set(Path().rglob("*")) == before
        self._assert_holds(notes(0, 3))
        self._run(as_json(notes(20, 21)), replacing=True)
        self._assert_holds(notes(20, 21))

    def test_replacing_with_no_rows_empties_the_destination(self) -> None:
        self._run(as_json(notes(0, 3)), replacing=True)
        self._run(replacing=True)
        self._assert_holds([])

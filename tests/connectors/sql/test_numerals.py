"""A numeric column takes text that is a plain number, and no text that says more."""

import json
from decimal import Decimal

import pytest

from faucet_tui.core.errors import RecordError
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.plugin.testing.driver import opened_sink, opened_source, polls, write
from tests.support.tables import TABLES, each_table, in_postgres

DECORATED = ["02134", "+4930123", " 42", "42 ", "42\n", "007", "-01", "00.0"]
NO_NUMBER_TO_SQLITE = ["1_000", "0x1F", "\u0664\u0662"]
WITH_ARRAYS = [pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in ("duckdb", "postgres")]


@each_table
def test_text_that_is_more_than_a_number_is_refused_and_plain_numbers_load(kind):
    keys, ask = TABLES[kind]()
    ask("CREATE TABLE t (a bigint, b numeric(12,2), c double precision)")
    with opened_sink(kind, **keys) as sink:
        for name in "abc":
            for text in DECORATED + NO_NUMBER_TO_SQLITE * (kind != "sqlite"):
                with pytest.raises(RecordError, match=f"'{name}'.* number") as caught:
                    write(sink, RowBatch([name], [("1",), (None,), (2,), (text,)]))
                assert json.loads(caught.value.record) == {name: text}
        write(sink, RowBatch("abc", [("42", "9.50", "1e3"), ("0", "-0.25", "0.5")]))
    assert ask("SELECT * FROM t") == [(42, Decimal("9.5"), 1000), (0, Decimal("-0.25"), 0.5)]


@pytest.mark.parametrize("kind", WITH_ARRAYS)
def test_the_items_of_an_array_are_held_to_the_same_rule(kind):
    keys, ask = TABLES[kind]()
    ask("CREATE TABLE t (a int[])")
    spelled = {"duckdb": "[1, 2]", "postgres": "{1, 2}"}[kind]
    with opened_sink(kind, **keys) as sink:
        for text in DECORATED:
            with pytest.raises(RecordError, match="plain number"):
                write(sink, RowBatch("a", [([1],), (["1", text],)]))
        write(sink, RowBatch("a", [(["10", None],), (spelled,)]))
    assert ask("SELECT * FROM t") == [([10, None],), ([1, 2],)]


@pytest.mark.xdist_group("postgres")
def test_text_from_another_postgres_is_held_to_the_same_rule():
    keys, ask = in_postgres()
    ask("CREATE TABLE t (a bigint)")

    def queried(query):
        with opened_source("postgres", connection_url=keys["connection_url"], query=query) as (source, _):
            return polls(source, "query")[0].batch

    with opened_sink("postgres", **keys) as sink:
        with pytest.raises(RecordError, match=r"'02134'.*plain number"):
            write(sink, queried("SELECT '02134' AS a"))
        write(sink, queried("SELECT '42' AS a"), queried("SELECT 7 AS a"))
    assert ask("TABLE t") == [(42,), (7,)]

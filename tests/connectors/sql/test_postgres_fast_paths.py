"""Each fast path gives the very bytes that the plain one does."""

import random
import struct

import psycopg
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from faucet_tui.connectors.sql.dialects.postgres.batch import CopyBatch
from faucet_tui.connectors.sql.dialects.postgres.stream import Messages
from faucet_tui.core.errors import RecordError
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.plugin.testing.driver import opened_source, polls
from tests.support.soak import scale

pytestmark = pytest.mark.xdist_group("postgres")

SIGNS = """ARRAY['a', 'é', '😀', '"', '\\', '\\N', 'v', 'n', '\\u', 'd800', ' ', '%', '}', chr(8), chr(9),
    chr(10), chr(11), chr(12), chr(13), chr(1), chr(31), chr(127), chr(8232), chr(65279), '', '', '', '']"""
TEXT = " || ".join([f"({SIGNS})[1 + floor(random() * 28)]"] * 3)
FLOAT = "round((random() - 0.5)::numeric, (random() * 17)::int)::float8 * 10 ^ floor(random() * 30 - 10)"
MOMENT = """CASE floor(random() * 20) WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity'
    WHEN 2 THEN '0044-03-15 12:00Z BC' WHEN 3 THEN '12345-01-01 00:00Z' WHEN 4 THEN '0001-01-01 00:00Z'
    ELSE to_timestamp(round((random() * 4e9)::numeric, greatest(0, (random() * 14)::int - 8))) END"""
VALUES = [
    TEXT,
    f"({TEXT})::char(9)",
    f"to_jsonb(ARRAY[{TEXT}])",
    f"""(E'{{\\t"k":\\r\\n' || to_json({TEXT}) || E' }}\\n')::json""",
    r"""(ARRAY['"\ud83d\ude00"', '"\ud800"', '"\u0000"', '1e400', ' 1.0 ', 'null'])[1 + n % 6]::json""",
    f"ARRAY[{TEXT}, NULL]",
    f"convert_to({TEXT}, 'UTF8')",
    f"ROW({TEXT}, n)",
    "((random() - 0.5) * 1.8e19)::int8",
    "random() < 0.5",
    FLOAT,
    f"({FLOAT})::real",
    f"({FLOAT})::numeric",
    "(ARRAY['NaN', 'Infinity', '-Infinity', '-0', '1e15', '999999999999999', '1e-4'])[1 + n % 7]::float8",
    MOMENT,
    f"({MOMENT})::timestamp",
    f"({MOMENT})::date",
    f"({MOMENT})::time",
    "random() * interval '400 days'",
    "md5(n::text)::uuid",
]


def read(url, query, **keys):
    with opened_source("postgres", connection_url=url, query=query, **keys) as (source, _):
        return [poll.batch for poll in polls(source, "query")]


def text_of(batch):
    return batch.column_values().text


def plain_json(batch):
    return TableBatch(pa.table(dict(batch.column_values()))).json_lines()


def outcome(encode, batch):
    try:
        return bytes(encode(batch))
    except RecordError as error:
        return str(error)


@pytest.mark.parametrize("value", VALUES, ids=range(len(VALUES)))
def test_json_made_from_the_text_is_what_the_values_give(postgres, value):
    query = f"""SELECT CASE WHEN random() < 0.9 THEN {value} END AS "a""%}}é", n
        FROM setseed(0.5), generate_series(1, {scale(50, 5000)}) AS n"""
    for whole in read(postgres.url(), query, batch_size=120):
        # One awkward value takes its whole column off the fast path, so most batches are tiny.
        sizes, start = random.Random(1), 0
        while (batch := whole.slice(start, start + sizes.choice([1, 1, 2, 5]))).rows:
            assert outcome(CopyBatch.json_lines, batch) == outcome(plain_json, batch)
            start += batch.rows
        assert outcome(CopyBatch.json_lines, whole) == outcome(plain_json, whole)


def test_the_socket_gives_the_rows_that_libpq_does_among_notices(postgres_url, run):
    run("""CREATE FUNCTION noisy(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
        IF n % 700 = 0 THEN RAISE NOTICE E'a\\ndecoy'; END IF; RETURN n; END $$""")
    query = """SELECT repeat('d', CASE noisy(n) WHEN 1500 THEN 3000000 ELSE n END)
        FROM generate_series(0, 3000) AS n"""
    direct, through_libpq = read(postgres_url, query), read(postgres_url, query, batch_size=1000)
    assert b"".join(map(text_of, direct)) == b"".join(map(text_of, through_libpq))
    assert [batch.rows for batch in direct] == [text_of(batch).count(b"\n") for batch in direct]
    assert len(direct) > 2


@pytest.mark.parametrize("keys", [{}, {"batch_size": 10}])
def test_a_query_with_no_rows_gives_no_batch(postgres, keys):
    assert read(postgres.url(), "SELECT 1 WHERE false", **keys) == []


def message(letter, body):
    return letter + struct.pack(">I", len(body) + 4) + body


# The lengths of these rows' messages hold the bytes of a row's start.
DECOYS = [0x0A - 5, 0x0A64 - 5, 0x0A6400 - 5, 0x0A0A - 5, 0x640A - 5]
LENGTHS = st.lists(st.integers(0, 12) | st.sampled_from(DECOYS) | st.none(), max_size=12)


@settings(max_examples=scale(60, 3000), derandomize=True, deadline=None)
@given(LENGTHS, st.lists(st.tuples(st.integers(0, 13), st.integers(0, 7))))
@example([1, 1, DECOYS[2]], [(1, 0), (3, 5)])
def test_messages_give_the_same_rows_however_they_are_cut(lengths, cuts):
    """None is a notice. A cut is so many bytes into a message."""
    rows = [b"d" * length + b"\n" for length in lengths if length is not None]
    sent = [
        message(b"H", b"\0\0\1\0\0"),
        *(
            message(b"N", b"Ma\ndecoy\nd\0\0") if length is None else message(b"d", b"d" * length + b"\n")
            for length in lengths
        ),
        message(b"c", b""),
        message(b"C", b"COPY %d\0" % len(rows)),
        message(b"Z", b"T"),
    ]
    edges = sorted(sum(map(len, sent[:index])) + into for index, into in cuts)
    stream, messages = b"".join(sent), Messages()
    found = [messages.feed(stream[start:end]) for start, end in zip([0, *edges], [*edges, None], strict=True)]
    assert b"".join(text for text, _ in found) == b"".join(rows)
    assert all(text.count(b"\n") == count for text, count in found)
    assert messages.ended


def test_a_count_that_is_not_the_servers_is_no_end_of_data():
    with pytest.raises(psycopg.OperationalError, match="COPY 2"):
        Messages().feed(message(b"d", b"a\n") + message(b"C", b"COPY 2\0"))

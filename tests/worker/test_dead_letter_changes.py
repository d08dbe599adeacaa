"""Grouping, editing and discarding dead letters, in a file and in a table."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

from faucet_tui.config.loader import require_config
from faucet_tui.core.errors import FaucetError
from faucet_tui.state.replays import Replays
from faucet_tui.worker.dead_letters import changes
from faucet_tui.worker.dead_letters.listing import DeadLetterFilter, listing, rows_with_dlq
from tests.support.backfills import jsonl, loaded_ids, sql
from tests.support.processes import faucet
from tests.worker.test_dead_letters import (
    CONFIG,
    DEAD,
    configure,
    listed,
    orders,
    relax,
    replay,
    run,
    table,
    upstream,
)

QUEUES = pytest.mark.parametrize("queue", [None, table("dead", "dead.db")], ids=["jsonl", "sqlite"])


def rows():
    return rows_with_dlq(require_config(CONFIG), None)


def discard(undo=False, **pick):
    return changes.discard(rows(), DeadLetterFilter(**pick), undo=undo).changed


def edit(text, at=0):
    changes.edit(rows(), listed().letters[at].id, text)
    return listed().letters[at]


def by_cause(limit=0):
    return listing(rows(), DeadLetterFilter(), limit, by_cause=True)


def rejected(number, message, **more):
    return upstream(number, error={"message": message}, ts_ms=number, **more)


@QUEUES
def test_a_discarded_dead_letter_is_not_replayed_until_it_is_restored(queue):
    orders(10, bad=(3, 4))
    configure(dlq=queue)
    run()
    relax()
    assert discard(ids=[listed().letters[0].id]) == 1
    outcome = replay()
    assert (outcome.replayed, outcome.discarded, outcome.remaining, 3 in loaded_ids()) == (1, 1, 0, False)
    assert (discard(), [each.state for each in listed().letters]) == (0, ["discarded", "replayed"])
    assert (discard(undo=True), replay().replayed, loaded_ids()) == (1, 1, list(range(10)))


@QUEUES
def test_a_replay_sends_the_edit_and_the_original_is_kept(queue):
    orders(5, bad=(3,))
    configure(dlq=queue)
    run()
    assert replay().failures
    edited = edit('{"id": 3, "cents": 7}')
    assert (edited.state, edited.original_payload) == ("waiting", {"id": 3, "cents": -1})
    assert (edit(None).edited, listed().letters[0].payload) == (False, {"id": 3, "cents": -1})
    edit('{"id": 3,\n "cents": 8}')
    assert (replay().replayed, sql("out.db", "SELECT cents FROM orders WHERE id = 3")) == (1, [(8,)])
    with pytest.raises(FaucetError, match="is replayed, and cannot be edited"):
        edit("{}")


def test_an_invalid_edit_is_refused_with_its_place_and_changes_nothing():
    configure()
    DEAD.write_text(upstream(1, payload={"id": 1, "day": "2026-03-07"}, payload_types={"/day": "date"}))
    for text, complaint in [
        ('{\n"id": 1,,}', "line 2, column 9"),
        ("", "line 1, column 1"),
        ("[1]", "is a JSON object"),
        ('{"id": NaN}', "not valid JSON"),
        ('{"id": 1, "id": 2}', "'id' appears twice"),
        ('{"day": "soon"}', "/day is not an ISO date"),
    ]:
        with pytest.raises(FaucetError, match=complaint):
            edit(text)
    assert not listed().letters[0].edited
    assert edit('{"on": "2026-03-07"}').payload_types == {"/on": "date"}
    exact = edit('{"total": 12345678901234567890.12}')
    assert (exact.payload, exact.payload_types) == ({"total": Decimal("12345678901234567890.12")}, {})


def test_an_undecoded_csv_row_is_edited_as_a_row():
    Path("in.csv").write_text("id,cents\n1,5\n2,6,7\n")
    configure(source={"type": "csv", "config": {"path": "in.csv"}})
    run()
    with pytest.raises(FaucetError, match="still cannot be decoded"):
        edit("2,6,7,8")
    edit("2,67\n")
    assert (replay().replayed, len(loaded_ids())) == (1, 2)


def test_an_edit_neither_stores_a_secret_nor_sends_its_mask(monkeypatch):
    monkeypatch.setenv("ORDERS_PASSWORD", "sesame-open-4417")
    configure(source=jsonl("${secret:ORDERS_PASSWORD}.jsonl"))
    DEAD.write_text(upstream(1, payload={"id": 1, "note": "is sesame-open-4417"}))
    assert listed().letters[0].payload["note"] == "is ***"
    for text in ('{"id": 2, "note": "was ***"}', '{"id": 2, "note": "sesame-open-4417"}'):
        with pytest.raises(FaucetError, match="secret"):
            edit(text)
    edit('{"id": 2, "note": "is ***"}')
    assert "sesame" not in str(sql(".faucet-state/state.db", "SELECT * FROM faucet_replays"))
    replay()
    assert sql("out.db", "SELECT id, note FROM orders") == [(2, "is sesame-open-4417")]


def test_causes_ignore_values_but_not_names_and_a_rare_one_is_listed():
    configure()
    messages = [
        'null value in column "a"',
        'null value in column "b"',
        "Key (id)=(x) exists",
        "Key (id)=(y) exists",
    ]
    messages += [f"line {n}: 'id' can't be '{n}x'" for n in range(20)]
    DEAD.write_text("".join(rejected(*each) for each in enumerate(messages)))
    found = by_cause(limit=8)
    assert [(each.total, each.error) for each in found.causes] == [
        (20, "line …: 'id' can't be '…'"),
        (2, "Key (id)=(…) exists"),
        (1, messages[0]),
        (1, messages[1]),
    ]
    assert [each.payload["id"] for each in found.letters] == [0, 1, 2, 3, 20, 21, 22, 23]
    assert discard(causes=[found.causes[0].id]) == 20


def test_a_discard_does_not_reorder_the_dead_letters_of_one_batch():
    configure()
    DEAD.write_text("".join(map(upstream, range(3))))
    discard(ids=[listed().letters[1].id])
    assert [each.payload["id"] for each in by_cause().letters] == [0, 1, 2]


def test_a_group_leaves_out_what_arrived_after_it_was_listed():
    configure()
    DEAD.write_text(upstream(1))
    seen = by_cause().last_ids
    DEAD.write_text(upstream(1) + upstream(2))
    assert (discard(through=seen), [each.state for each in listed().letters]) == (1, ["discarded", "waiting"])
    DEAD.write_text(rejected(3, "another queue"))
    with pytest.raises(FaucetError, match="no longer has"):
        discard(through=seen)
    assert listed().discarded == 0


def test_nothing_is_discarded_during_a_replay_or_with_an_unknown_id():
    configure()
    DEAD.write_text(upstream(1))
    with pytest.raises(FaucetError, match="has the id nope"):
        discard(ids=[listed().letters[0].id, "nope"])
    with require_config(CONFIG).state.open() as database:
        assert Replays(database, "orders::row-0").claim()
        with pytest.raises(FaucetError, match="another process"):
            discard()
    assert listed().discarded == 0


@pytest.mark.thorough
@QUEUES
def test_discards_beside_a_run_that_is_appending_lose_and_miss_nothing(queue):
    orders(1500, bad=range(0, 1500, 5))
    configure(dlq=queue)
    require_config(CONFIG).state.open().close()
    discarded = 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        while not running.done():
            if (seen := by_cause()).unresolved:
                assert discard(through=seen.last_ids) == seen.unresolved
                discarded += seen.unresolved
        running.result()
    assert (discarded + discard(), listed().total, listed().discarded) == (300, 300, 300)


@pytest.mark.thorough
def test_the_commands_agree_on_edits_and_discards():
    configure()
    DEAD.write_text(upstream(1) + upstream(2, reason="decode"))
    assert faucet("dlq", "discard", "--dry-run").stdout == "would discard 2 dead letters\n"
    assert json.loads(faucet("dlq", "discard", "--reason", "decode", "--json").stdout)["changed"] == 1
    command = [sys.executable, "-m", "faucet_tui", "dlq", "edit", "--id", listed().letters[0].id]
    subprocess.run(command, input=b'{"id": 9}', check=True)
    assert (
        "2 dead letters: 0 replayed, 1 discarded, 1 to replay" in faucet("dlq", "list", "--by-cause").stdout
    )
    replayed = faucet("dlq", "replay")
    assert (replayed.returncode, replayed.stdout) == (0, "replayed 1 dead letter; 0 left, 1 discarded\n")
    assert loaded_ids() == [9]

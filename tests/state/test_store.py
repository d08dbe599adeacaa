import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.state.config import FileStateConfig, MemoryStateConfig
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.positions import Positions
from tests.support.processes import wait_until


def test_positions_outlive_the_store_and_stay_with_their_pipeline(store):
    saved = {"caf\udce9.csv": {"offset": 2**70}, "'; --": 5}
    with store.open() as database:
        Positions(database, "a").save({"'; --": 1})
        Positions(database, "a").save(saved)
        Positions(database, "b").save({"p": 1})
        Positions(database, "b").clear()
    with store.open() as database:
        assert (Positions(database, "a").load(), Positions(database, "b").load()) == (saved, {})


def test_memory_state_touches_no_file():
    with MemoryStateConfig().open() as database:
        Positions(database, "a").save({"p": 1})
        assert Positions(database, "a").load() == {"p": 1}
    assert not list(Path().iterdir())


def test_a_lock_has_one_holder_until_it_closes(store):
    with store.open() as second:
        with store.open() as first:
            assert first.try_lock("run")
            assert (second.try_lock("run"), second.is_locked("run"), second.try_lock("other")) == (
                False,
                True,
                True,
            )
        assert (second.is_locked("run"), second.try_lock("run")) == (False, True)


def test_a_lock_is_released_when_its_holder_is_killed(store):
    program = (
        f"from faucet_tui.state.config import *; database = {store!r}.open();"
        "print(database.try_lock('run'), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as holder, store.open() as database:
        assert holder.stdout.readline() == b"True\n"
        assert not database.try_lock("run")
        holder.kill()
        wait_until(lambda: database.try_lock("run"))


def test_many_may_open_a_new_store_at_once(store):
    def save(name):
        with store.open() as database:
            Positions(database, "a").save({name: 1})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(save, "abcdefgh"))
    with store.open() as database:
        assert sorted(Positions(database, "a").load()) == list("abcdefgh")


def test_checking_for_a_store_creates_nothing(store):
    assert (store.exists(), store.exists()) == (False, False)
    store.open().close()
    assert store.exists()


def test_a_transaction_that_fails_leaves_nothing(store):
    def adopt_and_fail():
        with database.transaction():
            Positions(database, "a").save_fingerprint({"source.path": "a.csv"})
            database.execute("SELECT nothing FROM faucet_positions")

    with store.open() as database:
        with pytest.raises(FaucetError, match=r"state store .*nothing"):
            adopt_and_fail()
        assert Positions(database, "a").fingerprint() == {}


def test_a_store_from_a_later_release_is_refused(store):
    with store.open() as database:
        database.execute("INSERT INTO faucet_format VALUES (99)")
    with pytest.raises(FaucetError, match=r"has format 99.*upgrade"):
        store.open()


def test_a_file_that_is_no_store_is_named_and_left_alone():
    Path("state.db").write_text("notes" * 100)
    with pytest.raises(FaucetError, match=r"state\.db: the file is not a SQLite database"):
        FileStateConfig(path=".").open()
    assert Path("state.db").read_text() == "notes" * 100


def test_a_change_deep_in_a_long_query_is_the_part_shown():
    start = "SELECT " + "column, " * 40
    [line] = changes({"source.query": start + "x FROM old"}, {"source.query": start + "x FROM new"})
    assert "FROM old → …" in line
    assert line.endswith("FROM new")

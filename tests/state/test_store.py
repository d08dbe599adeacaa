import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.state.config import FileStateConfig, MemoryStateConfig
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.positions import Positions


def test_positions_outlive_the_store_and_stay_with_their_pipeline():
    saved = {"caf\udce9.csv": {"offset": 2**70}, "'; --": 5}
    with FileStateConfig().open() as database:
        Positions(database, "a").save({"'; --": 1})
        Positions(database, "a").save(saved)
        Positions(database, "b").save({"p": 1})
        Positions(database, "b").clear()
    with FileStateConfig().open() as database:
        assert (Positions(database, "a").load(), Positions(database, "b").load()) == (saved, {})


def test_memory_state_touches_no_file():
    with MemoryStateConfig().open() as database:
        Positions(database, "a").save({"p": 1})
        assert Positions(database, "a").load() == {"p": 1}
    assert not list(Path().iterdir())


def test_a_lock_has_one_holder_until_it_closes():
    with FileStateConfig().open() as second:
        with FileStateConfig().open() as first:
            assert first.try_lock("run")
            assert (second.try_lock("run"), second.is_locked("run"), second.try_lock("other")) == (
                False,
                True,
                True,
            )
        assert (second.is_locked("run"), second.try_lock("run")) == (False, True)


def test_a_store_from_a_later_release_is_refused():
    config = FileStateConfig()
    config.open().close()
    with closing(sqlite3.connect(config.database_path)) as database, database:
        database.execute("INSERT INTO faucet_format VALUES (99)")
    with pytest.raises(FaucetError, match=r"has format 99.*upgrade"):
        config.open()


def test_a_file_that_is_no_store_is_named_and_left_alone():
    Path("state.db").write_text("notes" * 100)
    with pytest.raises(FaucetError, match=r"state\.db: file is not a database"):
        FileStateConfig(path=".").open()
    assert Path("state.db").read_text() == "notes" * 100


def test_a_change_deep_in_a_long_query_is_the_part_shown():
    start = "SELECT " + "column, " * 40
    [line] = changes({"source.query": start + "x FROM old"}, {"source.query": start + "x FROM new"})
    assert "FROM old → …" in line
    assert line.endswith("FROM new")

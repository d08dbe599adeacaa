from faucet_tui.core.errors import TransientError
from tests.engine.simulation import ScriptedSink, World


def test_a_write_that_makes_progress_has_no_deadline_rule_4(monkeypatch):
    world = World({"p": 1})
    monkeypatch.setattr(ScriptedSink, "progress", lambda sink, lane: int(world.now // 10))
    world.on_write = lambda records: world.takes(300)
    assert (world.run().state, len(world.writes)) == ("completed", 1)


def test_progress_renews_the_retries_of_a_write_rule_4(monkeypatch):
    world = World({"p": 1}, retry={"max_attempts": 2})
    monkeypatch.setattr(ScriptedSink, "progress", lambda sink, lane: len(world.writes))

    def throttle(records):
        if len(world.writes) < 5:
            raise TransientError("slow down")

    world.on_write = throttle
    assert (world.run().state, len(world.writes)) == ("completed", 5)


def test_progress_that_a_failure_undoes_renews_no_retries(monkeypatch):
    world = World({"p": 1}, retry={"max_attempts": 2})
    monkeypatch.setattr(ScriptedSink, "progress", lambda sink, lane: len(world.writes))
    monkeypatch.setattr(ScriptedSink, "retries_start_over", True)

    def deadlock(records):
        if len(world.writes) < 50:
            raise TransientError("deadlock detected")

    world.on_write = deadlock
    assert "deadlock detected" in world.run().error

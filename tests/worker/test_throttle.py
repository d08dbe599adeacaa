from types import SimpleNamespace

import pytest

from faucet_tui.worker import host


@pytest.mark.parametrize(("cost", "pause"), [(0.001, 2), (0.25, 25)])
def test_a_costly_task_runs_less_often(cost, pause, monkeypatch):
    clocks = SimpleNamespace(now=0, used=0, monotonic=lambda: clocks.now, thread_time=lambda: clocks.used)
    monkeypatch.setattr(host, "time", clocks)
    storing = host.Throttle(every=2, share=0.01)
    with storing.running():
        clocks.used += cost
    clocks.now = pause - 0.1
    assert not storing.due
    clocks.now = pause + 0.1
    assert storing.due

import gc

import pytest

from tests.support.console import settled


@pytest.fixture(autouse=True)
def steady_pilot(monkeypatch):
    """The pilot takes a process that uses little CPU for idle, though it may only be starved."""
    monkeypatch.setattr("textual.app.wait_for_idle", settled)
    monkeypatch.setattr("textual.pilot.wait_for_idle", settled)
    # Each full collection would walk all that the suite has imported.
    gc.disable()
    yield
    gc.enable()

import pytest

from faucet_tui.engine import flow


@pytest.fixture(autouse=True)
def quick_refresh(monkeypatch):
    """A member joins its group, and shows a failure, only at a refresh."""
    monkeypatch.setattr(flow, "_REFRESH_EVERY", 0.05)

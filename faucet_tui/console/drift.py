"""How the editor's config has moved away from the one that a run started with."""

from faucet_tui.config.loading import Loaded
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.state.fingerprint import changes


def drift(run: RunSnapshot, loaded: Loaded | None) -> list[str]:
    """A line for each key that differs. None where either config is not known."""
    return changes(run.config, loaded.effective) if run.config and loaded and loaded.valid else []

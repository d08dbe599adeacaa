"""How the editor's config has moved away from the one that a run started with."""

from faucet_tui.config.loading import Loaded
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.settings import OF_ROW, recorded_settings
from faucet_tui.state.fingerprint import changes


def drift(run: RunSnapshot, loaded: Loaded | None) -> list[str]:
    """A line for each key that differs. None where either config is not known."""
    if not (run.config and loaded and loaded.valid):
        return []
    if run.kind == "backfill":
        # It records the one row that it runs, without naming it.
        return min((changes(run.config, loaded.row(row.id).effective) for row in loaded.rows), key=len)
    before, now = run.config, recorded_settings(loaded)
    return changes(_with_shared(before, now), _with_shared(now, before))


def _with_shared(settings: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    """Spells out what a row shares with the first, wherever `other` has a value of that row's own."""
    shared = {key: settings[base] for key in other if (base := key.partition(OF_ROW)[0]) in settings}
    return shared | settings

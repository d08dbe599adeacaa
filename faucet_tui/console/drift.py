"""How the editor's config has moved away from the one that a run started with."""

from contextlib import suppress

from faucet_tui.config.loading import Loaded
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.settings import OF_ROW, recorded_settings
from faucet_tui.core.errors import FaucetError
from faucet_tui.planning.aiming import sink_names
from faucet_tui.state.fingerprint import changes


def drift(run: RunSnapshot, loaded: Loaded | None) -> list[str]:
    """A line for each key that differs. None where either config is not known."""
    if not (run.config and loaded and loaded.valid):
        return []
    if run.kind == "backfill":
        return _of_backfill(run.config, loaded)
    before, now = run.config, recorded_settings(loaded)
    return changes(_with_shared(before, now), _with_shared(now, before))


def _of_backfill(recorded: dict[str, str], loaded: Loaded) -> list[str]:
    """It records the row that it runs and the sink that it writes into, but names neither."""

    def differences(row: str, into: str | None = None) -> list[str]:
        return changes(recorded, loaded.row(row, into).effective)

    def nearness(row: str) -> tuple[int, int]:
        found = differences(row)
        return sum(not each.startswith("pipeline.sink.") for each in found), len(found)

    row = min((each.id for each in loaded.rows), key=nearness)
    nearest = differences(row)
    for into in sink_names(loaded) if nearest else ():
        with suppress(FaucetError):
            nearest = min(nearest, differences(row, into), key=len)
    return nearest


def _with_shared(settings: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    """Spells out what a row shares with the first, wherever `other` has a value of that row's own."""
    shared = {key: settings[base] for key in other if (base := key.partition(OF_ROW)[0]) in settings}
    return shared | settings

"""Checks that the editor's config is valid, and how it differs from the one that a run started with."""

from collections.abc import Callable
from contextlib import suppress

from faucet_tui.backfill.plan.planner import sink_names
from faucet_tui.config.loader import Config
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.run_settings import OF_ROW, recorded_settings
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted, shorten
from faucet_tui.state.fingerprint import changes


def drift(run: RunSnapshot, loaded: Config | None) -> list[str]:
    """A line for each key that differs. None where either config is not known."""
    if not (run.config and loaded):
        return []
    if run.kind == "backfill":
        return _of_backfill(run.config, loaded)
    before, now = run.config, recorded_settings(loaded)
    return changes(_with_shared(before, now), _with_shared(now, before))


def _of_backfill(recorded: dict[str, str], loaded: Config) -> list[str]:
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


async def valid_config(config: ConfigTab, wish: str, show_tab: Callable[[str], None]) -> Config | None:
    """The editor's config, or None once the user is on its first error. `wish` follows "Cannot"."""
    await config.buffer.sync()
    loaded = await config.validate()
    if loaded.config:
        return loaded.config
    show_tab("Config")
    config.show_problem(first=True)
    first = loaded.errors[0]
    reason = config.buffer.unreadable or first.told_from(loaded.path)
    title = f"Cannot {wish}: the config has {counted(len(loaded.errors), 'error')}"
    config.notify(shorten(reason, 300), title=title, severity="error")
    return None

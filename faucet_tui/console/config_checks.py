"""Checks that the editor's config is valid, and how it differs from the one that a run started with."""

from collections.abc import Callable
from contextlib import suppress

from faucet_tui.config.loader import Config
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.run_settings import OF_ROW, recorded_settings
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted, shorten
from faucet_tui.state.fingerprint import changes


def drift(run: RunSnapshot, config: Config | None) -> list[str]:
    """Lists the keys that differ between a run's config and `config`. Empty if either is unknown."""
    if not (run.config and config):
        return []
    if run.kind == "backfill":
        return _backfill_drift(run.config, config)
    before, now = run.config, recorded_settings(config)
    return changes(_with_shared(before, now), _with_shared(now, before))


def _backfill_drift(recorded: dict[str, str], config: Config) -> list[str]:
    """Compares a backfill with the closest matrix row and sink, since its record names neither."""
    from faucet_tui.backfill.plan.planner import sink_names

    def differences(row: str, into: str | None = None) -> list[str]:
        return changes(recorded, config.row(row, into).effective)

    def distance(row: str) -> tuple[int, int]:
        found = differences(row)
        return sum(not each.startswith("pipeline.sink.") for each in found), len(found)

    row = min((each.id for each in config.rows), key=distance)
    nearest = differences(row)
    for into in sink_names(config) if nearest else ():
        with suppress(FaucetError):
            nearest = min(nearest, differences(row, into), key=len)
    return nearest


def _with_shared(settings: dict[str, str], other: dict[str, str]) -> dict[str, str]:
    """Fills in the values that a matrix row inherits from the first, where `other` overrides them."""
    shared = {key: settings[base] for key in other if (base := key.partition(OF_ROW)[0]) in settings}
    return shared | settings


async def valid_config(tab: ConfigTab, verb: str, show_tab: Callable[[str], None]) -> Config | None:
    """Returns the editor's config, or jumps to its first error and returns None.

    `verb` completes the error's title: "Cannot <verb>".
    """
    await tab.buffer.sync()
    loaded = await tab.validate()
    if loaded.config:
        return loaded.config
    show_tab("Config")
    tab.show_problem(first=True)
    first = loaded.errors[0]
    reason = tab.buffer.unreadable or first.told_from(loaded.path)
    title = f"Cannot {verb}: the config has {counted(len(loaded.errors), 'error')}"
    tab.notify(shorten(reason, 300), title=title, severity="error")
    return None

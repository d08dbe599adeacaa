"""Opens the dead letters of the config that the console has open."""

from typing import Any, Protocol, runtime_checkable

from textual.app import App

from faucet_tui.config.loading import Loaded
from faucet_tui.console.letters.browser import Letters


class _Editor(Protocol):
    loaded: Loaded | None


@runtime_checkable
class _HasConfig(Protocol):
    config: _Editor


def browse_letters(app: App[Any]) -> None:
    async def closed(action: str | None) -> None:
        if action:
            await app.run_action(action)

    if loaded := app.config.loaded if isinstance(app, _HasConfig) else None:
        app.push_screen(Letters(loaded), closed)
    else:
        app.notify("Dead letters are found through the config, which has not been read.")

"""The gate before everything that needs a valid config."""

from collections.abc import Callable

from faucet_tui.config.loading import Loaded
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.core.text import counted, shorten


async def valid_config(config: ConfigTab, wish: str, show_tab: Callable[[str], None]) -> Loaded | None:
    """The editor's config, or None once the user is on its first error. `wish` follows "Cannot"."""
    await config.buffer.sync()
    loaded = await config.validate()
    if loaded.valid:
        return loaded
    show_tab("Config")
    config.show_problem(first=True)
    first = loaded.errors[0]
    reason = config.buffer.unreadable or first.told_from(loaded.path)
    title = f"Cannot {wish}: the config has {counted(len(loaded.errors), 'error')}"
    config.notify(shorten(reason, 300), title=title, severity="error")
    return None

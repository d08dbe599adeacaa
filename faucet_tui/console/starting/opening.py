"""From a missing file to a config in the editor."""

from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.starting.starter import Starter
from faucet_tui.console.widgets.hints import key_for


async def start_out(config: ConfigTab) -> None:
    await config.opened.wait()
    if not config.editor.text:  # Or else a draft was restored.
        await _choose(config)
    config.focus_main()


async def _choose(config: ConfigTab) -> None:
    if written := await config.app.push_screen_wait(Starter(config.path, lambda: bool(config.editor.text))):
        await config.buffer.sync()
        config.editor.move_cursor(written.cursor)
        # After the news that the file changed on disk, which is no news here.
        config.app.call_later(config.app.clear_notifications)
        run, preview = key_for(config.app, "app.run"), key_for(config.app, "app.preview")
        config.notify(f"{run} runs it, {preview} previews its rows.", title=f"Wrote {config.path.name}")

"""Takes the README's pictures, of the real console on the demo's real runs: `make pictures`."""

import asyncio
import os
import re
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from faucet_tui.cli.demo import start_samples, stop_all
from faucet_tui.cli.samples import write_samples
from faucet_tui.console.app import Console
from faucet_tui.console.fleet.status import Fleet
from faucet_tui.console.pipelines.app import Pipelines
from faucet_tui.console.themes import load_themes

PICTURES = Path(__file__).resolve().parent / "pictures"
HISTORY_S = 50
"""How long the runs go on before the first picture, so that the charts have something to show."""


@asynccontextmanager
async def picture(name, app, size=(140, 40)):
    async with app.run_test(size=size) as pilot:
        await pilot.pause(2)
        yield pilot
        await pilot.pause(2)
        # The page that shows a picture supplies the font.
        svg = re.sub(r"\s*@font-face \{.*?\}", "", app.export_screenshot(title=""), flags=re.DOTALL)
        (PICTURES / f"{name}.svg").write_text(svg)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.2)


async def take_all(fleet):
    def console(name):
        return Console(fleet.folder / name, load_themes(), fleet=fleet)

    async with picture("monitor", console("stall.yaml")):
        await asyncio.sleep(HISTORY_S - 10)
    async with picture("pipelines", Pipelines(fleet, load_themes())):
        await until(lambda: not fleet.unchecked)
    async with picture("config", console("csv_load.yaml"), (118, 32)) as pilot:
        await pilot.press("f2", "f5")
        await until(lambda: pilot.app.config.dock and pilot.app.config.dock.preview.stages)
    async with picture("backfill", console("archive.yaml"), (118, 32)) as pilot:
        await pilot.press("f4")


def main():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        folder = Path(home, "faucet-demo")
        os.environ |= {"HOME": home, "FAUCET_TUI_HOME": str(Path(home, "state"))}
        write_samples(folder)
        os.chdir(folder)
        fleet = Fleet(folder)
        try:
            assert not start_samples()
            asyncio.run(take_all(fleet))
        finally:
            stop_all(fleet)


main()

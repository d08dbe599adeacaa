"""Takes the README's pictures, of the real console on real runs of the samples: `make pictures`."""

import asyncio
import os
import re
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from faucet_tui.cli.samples import write_samples
from faucet_tui.console.app import Console
from faucet_tui.console.themes import load_themes
from faucet_tui.control.launch import launch
from faucet_tui.control.messages import Stop
from faucet_tui.control.runs import look, send

PICTURES = Path(__file__).resolve().parent / "pictures"


@asynccontextmanager
async def picture(name, config):
    app = Console(Path(config), load_themes())
    async with app.run_test(size=(118, 26)) as pilot:
        yield pilot
        # The page that shows a picture supplies the font.
        svg = re.sub(r"\s*@font-face \{.*?\}", "", app.export_screenshot(title=""), flags=re.DOTALL)
        (PICTURES / f"{name}.svg").write_text(svg)


async def monitor():
    config = Path("stall.yaml")
    run_id = launch(config, "run")
    try:
        async with picture("monitor", config) as pilot:
            while not any((one.stalled_s or 0) > 14 for one in look(config, run_id).progress.partitions):
                await pilot.pause(0.5)
    finally:
        send(config, run_id, Stop())


async def main():
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        os.environ["FAUCET_TUI_HOME"] = str(Path(folder, "home"))
        write_samples(Path())
        await monitor()


asyncio.run(main())

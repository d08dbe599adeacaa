"""Takes the README's pictures, of the real console on real runs of the samples: `make pictures`."""

import asyncio
import os
import re
import sqlite3
import tempfile
from contextlib import asynccontextmanager, closing
from pathlib import Path

from faucet_tui.cli.samples import write_samples
from faucet_tui.console.app import Console
from faucet_tui.console.themes import load_themes
from faucet_tui.control.launch import launch
from faucet_tui.control.messages import Stop
from faucet_tui.control.runs import get_snapshot, send

PICTURES = Path(__file__).resolve().parent / "pictures"
# Orders of March 12 in New York.
CLOSE_A_DAY = """
CREATE TRIGGER books BEFORE INSERT ON orders WHEN NEW.placed_at BETWEEN 1773288000 AND 1773374399
BEGIN SELECT RAISE(ABORT, 'the books for this day are closed'); END
"""


@asynccontextmanager
async def picture(name, config):
    app = Console(config, load_themes())
    async with app.run_test(size=(118, 30)) as pilot:
        await until(lambda: app.config.loaded)
        yield pilot
        await pilot.pause(1.5)
        # The page that shows a picture supplies the font.
        svg = re.sub(r"\s*@font-face \{.*?\}", "", app.export_screenshot(title=""), flags=re.DOTALL)
        (PICTURES / f"{name}.svg").write_text(svg)


async def until(condition):
    async with asyncio.timeout(120):
        while not condition():
            await asyncio.sleep(0.2)


async def config():
    path = Path("orders.yaml")
    text = Path("stall.yaml").read_text()
    path.write_text(text[text.index("version:") :].replace("name: stall", "name: orders"))
    async with picture("config", path) as pilot:
        editor = pilot.app.config.editor
        row = next(at for at, line in enumerate(editor.document.lines) if "max_pending" in line)
        editor.move_cursor((row, editor.document[row].index("ing_")))
        await pilot.press("delete", "escape", "up")
        await until(lambda: pilot.app.config.problems.listed)


async def monitor():
    path = Path("stall.yaml")
    run_id = launch(path, "run")
    try:
        async with picture("monitor", path):
            await until(
                lambda: any(
                    (one.stalled_s or 0) > 14 for one in get_snapshot(path, run_id).progress.partitions
                )
            )
    finally:
        send(path, run_id, Stop())


async def backfill():
    path = Path("backfill.yaml")
    first = launch(path, "backfill", ["--from", "2026-03-01", "--to", "2026-03-02"])
    await until(lambda: not get_snapshot(path, first).progress.live)
    with closing(sqlite3.connect("out/warehouse.db")) as warehouse:
        warehouse.execute(CLOSE_A_DAY)
    run_id = launch(path, "backfill", ["--from", "2026-03-01", "--to", "2026-04-01"])
    await until(lambda: not get_snapshot(path, run_id).progress.live)
    async with picture("backfill", path) as pilot:
        await pilot.press("f4")
        await pilot.pause(3)
        await pilot.press("f4", "n")


async def main():
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        os.environ["FAUCET_TUI_HOME"] = str(Path(folder, "home"))
        write_samples(Path())
        await config()
        await monitor()
        await backfill()


asyncio.run(main())

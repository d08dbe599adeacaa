"""The config file as it is on disk, and when to look at it again."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from watchfiles import awatch

from faucet_tui.config.loading import read_text
from faucet_tui.core.errors import FaucetError, explain

_RECHECK_S = 2


@dataclass(frozen=True, slots=True)
class OnDisk:
    text: str | None = None
    trouble: str | None = None
    """Why a file that exists has no `text`."""

    @property
    def missing(self) -> bool:
        return self.text is None and self.trouble is None


def read_disk(path: Path) -> OnDisk:
    try:
        return OnDisk(read_text(path)) if path.exists() else OnDisk()
    except (FaucetError, OSError) as error:
        return OnDisk(trouble=explain(error))


def edition_of(path: Path) -> object:
    """It differs once the file has changed, come or gone."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns, status.st_size
    return None


def is_protected(path: Path) -> bool:
    """Saving swaps in a new file, which the old one's permissions would not prevent."""
    return os.access(path, os.F_OK) and not os.access(path, os.W_OK)


async def possible_changes(path: Path) -> AsyncIterator[None]:
    """Yields whenever the file may have changed, and every few seconds for what sends no event."""
    while True:
        # Folders are watched because most editors save by renaming, which ends a watch on the file.
        folders = {path.parent, Path(await asyncio.to_thread(os.path.realpath, path)).parent}
        with suppress(OSError, RuntimeError):
            async for _ in awatch(
                *folders,
                watch_filter=None,
                recursive=False,
                debounce=400,
                step=100,
                rust_timeout=_RECHECK_S * 1000,
                yield_on_timeout=True,
            ):
                yield
        # The folder is gone, or the system has no watch to spare.
        yield
        await asyncio.sleep(_RECHECK_S)

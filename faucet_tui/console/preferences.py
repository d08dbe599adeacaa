"""The small YAML files in the user's config folder: reading one, and noticing that one was saved."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from watchfiles import Change, awatch

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.folders import config_folder

_LARGEST = 4096
_SUFFIXES = (".yaml", ".yml")
_SETTLE_S = 2


def themes_folder() -> Path:
    return config_folder() / "themes"


def keys_file() -> Path:
    return config_folder() / "keys.yaml"


def theme_files(folder: Path) -> list[Path]:
    # Editors keep hidden files beside the one that is open.
    return sorted(path for suffix in _SUFFIXES for path in folder.glob(f"[!.]*{suffix}"))


def read_entries(path: Path) -> dict[object, object] | None:
    """Every scalar is text. None if the file holds something other than `name: value` entries."""
    if not path.is_file() or path.stat().st_size > _LARGEST:
        raise FaucetError("it must be a file of at most 4 KiB")
    try:
        content = YAML(typ="base", pure=True).load(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise FaucetError("it is not UTF-8 text") from None
    except MarkedYAMLError as error:
        raise FaucetError(f"line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, RecursionError, TypeError):
        return None
    return content if isinstance(content, dict) else None if content else {}


async def changes() -> AsyncIterator[None]:
    """Yields when a theme or the keys may have changed."""
    names = themes_folder().parts

    def matters(_: Change, path: str) -> bool:
        return path.endswith(_SUFFIXES) or Path(path).name in names

    while True:
        try:
            # Watched anew after each change, which may have made or removed a folder.
            watch = awatch(
                *await asyncio.to_thread(_folders),
                watch_filter=matters,
                recursive=False,
                step=200,
                rust_timeout=_SETTLE_S * 1000,
                yield_on_timeout=True,
            )
            async with aclosing(watch):
                if not await anext(watch):
                    # For whatever was saved just before the watch began.
                    yield
                    while not await anext(watch):
                        pass
        except (OSError, RuntimeError):
            # The folder is gone, or the system has no watch to spare.
            await asyncio.sleep(_SETTLE_S)
        yield


def _folders() -> set[Path]:
    """Those that the files are in, through links too. For one that is missing, the nearest above it."""
    files = [keys_file(), *theme_files(themes_folder())]
    wanted = [config_folder(), themes_folder(), *(Path(os.path.realpath(path)).parent for path in files)]
    return {next(filter(os.path.isdir, (each, *each.absolute().parents))) for each in wanted}

"""Reads and watches the themes and keys.yaml in the user's config folder."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.folders import config_folder

_MAX_BYTES = 4096
_SUFFIXES = (".yaml", ".yml")
_WATCH_TIMEOUT_S = 2


def themes_folder() -> Path:
    return config_folder() / "themes"


def keys_file() -> Path:
    return config_folder() / "keys.yaml"


def theme_files(folder: Path) -> list[Path]:
    # Editors keep hidden files beside the one that is open.
    return sorted(path for suffix in _SUFFIXES for path in folder.glob(f"[!.]*{suffix}"))


def read_entries(path: Path) -> dict[object, object] | None:
    """Reads a YAML mapping, with every scalar as text. Returns None if the file is not a mapping."""
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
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


async def watch_preferences() -> AsyncIterator[None]:
    """Yields when a theme or the keys may have changed."""
    from watchfiles import Change, awatch

    names = themes_folder().parts

    def is_relevant(_: Change, path: str) -> bool:
        return path.endswith(_SUFFIXES) or Path(path).name in names

    while True:
        try:
            # The watch restarts after each change, which may have created or removed a folder.
            watch = awatch(
                *await asyncio.to_thread(_watched_folders),
                watch_filter=is_relevant,
                recursive=False,
                step=200,
                rust_timeout=_WATCH_TIMEOUT_S * 1000,
                yield_on_timeout=True,
            )
            async with aclosing(watch):
                if not await anext(watch):
                    # A file may have been saved just before the watch began.
                    yield
                    while not await anext(watch):
                        pass
        except (OSError, RuntimeError):
            # The folder is gone, or the system's limit on watches is reached.
            await asyncio.sleep(_WATCH_TIMEOUT_S)
        yield


def _watched_folders() -> set[Path]:
    """Returns the folders of the files and of their link targets, or a missing one's nearest parent."""
    files = [keys_file(), *theme_files(themes_folder())]
    wanted = [config_folder(), themes_folder(), *(Path(os.path.realpath(path)).parent for path in files)]
    return {next(filter(os.path.isdir, (each, *each.absolute().parents))) for each in wanted}

"""Checks files and folders without changing them."""

import os
from contextlib import closing
from pathlib import Path

from faucet_tui.connectors.files import globs
from faucet_tui.connectors.files.config import FileSinkConfig, FileSourceConfig
from faucet_tui.connectors.files.staging import is_stream
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.resources import load
from faucet_tui.core.text import counted
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun

_MOST_OPENED = 50


def check_source(config: FileSourceConfig, report: CheckReport) -> Keys:
    with report.checking("files", "path"):
        if not globs.is_glob(config.path):
            globs.require_file(config.path)
        paths = list(globs.matches(config.path)) if globs.is_glob(config.path) else [config.path]
        for folder in globs.closed_folders(config.path) if globs.is_glob(config.path) else ():
            report.warn(f"{folder} cannot be read, so no file in it will be; check its permissions")
        if not paths and config.follow:
            report.warn(f"no file matches {config.path} yet; a run will wait for one")
        elif not paths:
            raise FaucetError(f"no file matches {config.path}{globs.looked_in(config.path)}; check `path`")
        for path in paths:
            if not os.access(path, os.R_OK):
                raise FaucetError(f"{path} cannot be read; check its permissions")
        if paths:
            report.ok(f"{config.path}: {counted(len(paths), 'readable file')}")
    # A file that is being followed may stop anywhere, even within its header.
    if not config.follow:
        with closing(load(config.implementation)(config.model_copy(update={"batch_size": 1}))) as source:
            for path in paths[:_MOST_OPENED]:
                with report.checking("header", "path"), closing(source.reader(path, None)) as reader:
                    reader.poll()
    return ("path",)


def check_sink(config: FileSinkConfig, report: CheckReport, planned: PlannedRun) -> None:
    with report.checking("file", "path"):
        path = Path(config.path)
        require_writable(path, in_folder=not (path.exists() and config.append))
        if not path.exists():
            report.ok(f"{path} will be created")
        elif is_stream(path):
            report.ok(f"{path} can be written")
        else:
            report.ok(f"{path} will be {'replaced' if planned.opening().replacing else 'appended to'}")


def require_writable(path: Path, *, in_folder: bool = True) -> None:
    """Raises unless the file can be written or created. `in_folder`: and others can be made beside it."""
    real = Path(os.path.realpath(path))
    if real.is_dir():
        raise FaucetError(f"{path} is a folder; give the path of a file")
    if path.exists() and not os.access(path, os.W_OK):
        raise FaucetError(f"{path} cannot be written; check its permissions")
    if in_folder and not is_stream(path):
        require_writable_folder(real.parent)


def require_writable_folder(folder: Path) -> None:
    """Raises unless files can be made in the folder, which need not exist yet."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise FaucetError(f"{nearest} is not a folder, so nothing can be written in it; choose another path")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise FaucetError(f"the folder {nearest} cannot be written; check its permissions, or choose another")

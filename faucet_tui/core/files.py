"""Replacing a file so that a crash leaves either the old one or the new one."""

import os
import secrets
import stat
from pathlib import Path


def swap_in(staged: Path, target: Path) -> None:
    """Put the synced file `staged` in place of `target`, keeping the old file's permissions."""
    if target.exists():
        staged.chmod(stat.S_IMODE(target.stat().st_mode))
    staged.replace(target)
    sync_folder(target.parent)


def write_atomically(path: Path, content: bytes, *, mode: int = 0o666) -> None:
    """Replace the file's content. A symlink stays a symlink; `mode` applies to a new file."""
    target = path.resolve()
    staged = target.with_name(f".{secrets.token_hex(6)}.tmp")
    # Private until it takes the old file's permissions, which may be narrower than `mode`.
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if target.exists() else mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        swap_in(staged, target)
    finally:
        staged.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make a new or renamed file's name durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

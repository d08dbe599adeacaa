"""Finds code and files by name, so that nothing is imported before it is needed."""

import pkgutil
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent


def load(reference: str) -> Any:
    """Imports the object that `package.module:Name` names."""
    return pkgutil.resolve_name(reference)


def bundled(folder: str) -> Path:
    """Locates `themes` or `sample_configs`: inside the package in a wheel, beside it in a checkout."""
    packaged = _PACKAGE / "_bundled" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder

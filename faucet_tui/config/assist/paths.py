"""The files that a half-typed path may mean. Like every data path, it starts at the working directory."""

import os
import re
from itertools import islice
from pathlib import Path

MOST_LISTED = 2000
SCHEME = re.compile(r"(?:[a-z]{2,}:(?://)?)?")


def listing(folder: str | Path) -> list[str]:
    """Its names in order, a folder's ending in `/`. Of a huge folder, only some."""
    try:
        with os.scandir(Path(folder)) as entries:
            names = [entry.name + "/" * _is_folder(entry) for entry in islice(entries, MOST_LISTED)]
    except (OSError, ValueError):
        return []
    return sorted((name for name in names if name.isprintable()), key=str.casefold)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def split_scheme(path: str) -> tuple[str, str]:
    """`sqlite:./app.db` as `sqlite:` and `./app.db`."""
    rest = SCHEME.sub("", path, count=1)
    return path.removesuffix(rest), rest


def escaped(name: str, scheme: str) -> str:
    """So that no part of it is read as a token, or as a URL's options."""
    name = name.replace("${", "$${")
    return name.replace("%", "%25").replace("?", "%3F") if scheme else name


def continuations(typed: str) -> list[tuple[str, str]]:
    """Each name that goes on from `typed`, and the whole path with it."""
    scheme, path = split_scheme(typed)
    folder, slash, start = path.rpartition("/")
    return [
        (name, scheme + folder + slash + escaped(name, scheme))
        for name in listing(folder + slash)
        if name.casefold().startswith(start.casefold()) and (start or not name.startswith("."))
    ]

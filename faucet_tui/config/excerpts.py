"""Quotes the line of a diagnostic, with carets under the place."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from rich.cells import cell_len

from faucet_tui.config.diagnostics import ConfigFile, Diagnostic
from faucet_tui.config.passwords import mask_passwords
from faucet_tui.core.secrets import MASK, scrub
from faucet_tui.core.text import printable, shorten

if TYPE_CHECKING:
    from faucet_tui.config.loaded import Loaded

SECRET_KEY = re.compile("(?:password|passphrase|secret|token|api_key)", re.IGNORECASE)
# A file that does not parse has registered no secrets, so there the key's name has to tell.
_SECRET_ENTRY = re.compile(
    rf"""({SECRET_KEY.pattern}["']?\s*:\s*)(?<!\$\{{secret:)(?!\s|["']?\$\{{).+""",
    re.IGNORECASE,
)
_WIDTH = 120


def quote(loaded: "Loaded", found: Diagnostic) -> str:
    """The excerpt from whichever of the config's files `found` is in."""
    path = Path(found.file)
    return excerpt(ConfigFile(path, loaded.files[path]), found) if path in loaded.files else ""


def excerpt(file: ConfigFile, found: Diagnostic) -> str:
    """Two lines, safe to print; or nothing, if the diagnostic is about the whole file."""
    if (found.line, found.column) == (found.end_line, found.end_column):
        return ""
    line = file.line(found.line).text
    shown = _shown(line)
    start = min(len(_shown(line[: found.column - 1])), len(shown))
    end = len(_shown(line[: found.end_column - 1])) if found.end_line == found.line else len(shown)
    if start > _WIDTH - 20:
        cut = start - 40
        shown, start, end = "…" + shown[cut:], start - cut + 1, end - cut + 1
    shown = shorten(shown, _WIDTH)
    carets = " " * cell_len(shown[:start]) + "^" * max(1, cell_len(shown[start:end]))
    return f"{found.line:>5} | {shown}\n{'':>{max(5, len(str(found.line)))}} | {carets}"


def _shown(text: str) -> str:
    return printable(_SECRET_ENTRY.sub(rf"\1{MASK}", scrub(mask_passwords(text))))

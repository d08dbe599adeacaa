"""The config that a source and a sink make, and example rows for it to read. Every call blocks."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from faucet_tui.config.assist.starter import starter
from faucet_tui.config.loading import load_config
from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.configs import SourceConfig

EXAMPLE_ROWS = """\
id,placed_at,item,quantity,amount
1,2026-03-01T09:14:00Z,kettle,1,34.90
2,2026-03-01T11:02:00Z,"mug, blue",4,23.60
3,2026-03-02T08:47:00Z,teapot,1,27.00
4,2026-03-02T16:30:00Z,café filter,2,8.50
5,2026-03-03T13:05:00Z,tray,1,12.25
"""

_FIRST_VALUE = re.compile(r"^ +config:\n(?: *#.*\n)* +\w+: ?", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Proposal:
    path: Path
    text: str
    cursor: tuple[int, int]
    """The row and column, from 0, of the first thing to fill in."""
    example: Path | None
    """The CSV file that it reads, if there is none yet."""

    def write(self, *, with_example: bool) -> None:
        """Never over an existing file. Raises FaucetError."""
        try:
            with self.path.open("x", encoding="utf-8") as config:
                config.write(self.text)
        except OSError as error:
            raise FaucetError(f"cannot write {self.path}: {error.strerror}") from None
        if with_example and self.example:
            try:
                with suppress(FileExistsError), self.example.open("x", encoding="utf-8") as rows:
                    rows.write(EXAMPLE_ROWS)
            except OSError as error:
                self.path.unlink(missing_ok=True)
                raise FaucetError(f"cannot write {self.example}: {error.strerror}") from None


def propose(path: Path, source: str, sink: str) -> Proposal:
    text = starter(source, sink, path.stem, path.parent)
    loaded = load_config(path, text)
    if not loaded.valid:
        return Proposal(path, text, (loaded.errors[0].line - 1, loaded.errors[0].column - 1), None)
    found = _FIRST_VALUE.search(text)
    *above, start = text[: found.end() if found else 0].split("\n")
    return Proposal(path, text, (len(above), len(start)), _absent_csv(loaded.sample_pipeline().source))


def _absent_csv(source: SourceConfig) -> Path | None:
    if not isinstance(source, CsvSourceConfig):
        return None
    return None if os.path.lexists(source.path) else Path(source.path)

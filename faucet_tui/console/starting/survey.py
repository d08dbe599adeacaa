"""The configs in a folder, and how each stands. Every call blocks."""

import os
import re
import time
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from faucet_tui.config.choices import NO_CHOICES, Choices
from faucet_tui.config.loading import load_config
from faucet_tui.config.reading import MAX_BYTES
from faucet_tui.console.config.disk import edition_of
from faucet_tui.console.facts import Fact, Rank, config_facts, run_facts
from faucet_tui.console.history.choosing import current_runs
from faucet_tui.control.records import files_of_runs
from faucet_tui.control.runs import list_runs
from faucet_tui.core.errors import FaucetError, explain

MOST_ENTRIES = 20_000
MOST_FILES = 500

_SUFFIXES = (".yaml", ".yml", ".json")
# By its words rather than its structure, so that a config with a syntax error is still listed.
_KEYS = re.compile(rb"""(?:^|[\r{,])[ \t]*["']?(pipeline|source|sinks?)["']?[ \t]*:""", re.MULTILINE)
_EXTENDS = re.compile(rb"(?:^|\r)extends:", re.MULTILINE)
_RECHECK_S = 15
"""A variable or a file that a config names may change while the config does not."""


@dataclass(frozen=True, slots=True)
class Listing:
    configs: list[Path]
    whole: bool
    """False when the folder holds more than was looked at."""


@dataclass(frozen=True, slots=True)
class Verdict:
    fact: Fact
    route: str = ""
    """Such as `csv → sqlite`."""
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Standing:
    verdict: Verdict
    run: Fact | None
    """Of its live runs and its last ones, the worst."""
    run_error: str = ""
    live: bool = False


class Survey:
    """Reads a file again only when it has changed."""

    def __init__(self, folder: Path, choices: Choices = NO_CHOICES) -> None:
        self._choices = choices
        self.folder = folder
        self._likeness: dict[Path, tuple[object, bool]] = {}
        self._verdicts: dict[Path, tuple[object, Verdict]] = {}

    def listing(self) -> Listing:
        try:
            with os.scandir(self.folder) as found:
                names = [entry.name for entry in islice(found, MOST_ENTRIES + 1)]
        except OSError as error:
            raise FaucetError(f"cannot list {self.folder}: {error.strerror}") from None
        files = [name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith(".")]
        # JSON comes last: a folder of data can hold any amount of it.
        files.sort(key=lambda name: (name.lower().endswith(".json"), name))
        paths = [self.folder / name for name in sorted(files[:MOST_FILES], key=str.casefold)]
        whole = len(names) <= MOST_ENTRIES and len(files) <= MOST_FILES
        return Listing([path for path in paths if self._is_config(path)], whole)

    def standing(self, path: Path) -> Standing:
        edition = (edition_of(path), time.monotonic() // _RECHECK_S)
        if path not in self._verdicts or self._verdicts[path][0] != edition:
            self._verdicts[path] = edition, _judge(path, self._choices)
        verdict = self._verdicts[path][1]
        try:
            runs = current_runs(list_runs(path, brief=True))
        except (FaucetError, OSError) as error:
            return Standing(verdict, Fact(Rank.SILENT, "bad", "? cannot see its runs"), explain(error))
        errors = [run.progress.error for run in runs]
        errors += [each.error for run in runs for each in run.progress.partitions]
        worst = min(run_facts(runs, time.time()), key=lambda fact: fact.rank, default=None)
        return Standing(
            verdict, worst, next(filter(None, errors), ""), any(run.progress.live for run in runs)
        )

    def _is_config(self, path: Path) -> bool:
        edition = edition_of(path)
        if path not in self._likeness or self._likeness[path][0] != edition:
            self._likeness[path] = edition, _looks_like_config(path)
        return self._likeness[path][1]


def _looks_like_config(path: Path) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            return False
        # Without NULs, so that a config saved as UTF-16 is listed, with what is wrong with it.
        content = path.read_bytes().replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")
        return len(set(_KEYS.findall(content))) >= 2 or bool(_EXTENDS.search(content) or files_of_runs(path))
    except OSError:
        return True


def _judge(path: Path, choices: Choices) -> Verdict:
    try:
        loaded = load_config(path, choices=choices)
        fact = next(config_facts(loaded))
        if not loaded.valid:
            return Verdict(fact, detail=loaded.errors[0].told_from(path))
        pipeline = loaded.sample_pipeline()
        source, sink = pipeline.source, pipeline.sink
        if loaded.needs_backfill or loaded.source_tokens or loaded.sink_tokens:
            detail = f"{loaded.name}: depends on the clock, or on a backfill's window"
        else:
            detail = f"{source.describe()} → {sink.describe()}"
        return Verdict(fact, f"{source.type_name} → {sink.type_name}", detail)
    except Exception as error:
        # Other packages' connectors run here too, and a fault in one must not hide the other configs.
        return Verdict(Fact(Rank.INVALID, "bad", "✗ not checked"), detail=explain(error))

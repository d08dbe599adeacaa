"""The one watcher of a config's runs, whoever started them."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from textual.message import Message

from faucet_tui.control.messages import RunKind, RunSnapshot
from faucet_tui.control.runs import list_runs, look
from faucet_tui.core.errors import FaucetError, explain

_LIVE_S = 0.25
_LISTING_S = 1.5


@dataclass
class RunsSeen(Message):
    monitored: RunSnapshot | None
    """What the Monitor shows, with the log lines that it has not had. None if nothing is new."""
    backfills: list[RunSnapshot]
    """Each that is live, and those whose end the Backfill tab has not had."""
    ended: list[RunSnapshot]
    """Those that were live, or were launched from here, and now are over."""
    first: bool


@dataclass
class RunsUnreadable(Message):
    reason: str


class RunWatcher:
    def __init__(self, config: Path, post: Callable[[Message], object]) -> None:
        self._config = config
        self._post = post
        self._runs: list[RunSnapshot] = []
        self._expected: set[str] = set()
        self._monitored: RunSnapshot | None = None
        self._told_of_end: set[str] = set()
        self._log_after = 0
        self._listed_at = -math.inf
        self._trouble: str | None = None
        self._turn = asyncio.Lock()
        self._wake = asyncio.Event()

    @property
    def live(self) -> list[RunSnapshot]:
        return [run for run in self._runs if run.progress.live]

    @property
    def current(self) -> list[RunSnapshot]:
        return current_runs(self._runs)

    def monitors(self, run: RunSnapshot) -> bool:
        return self._monitored is not None and self._monitored.id == run.id

    async def expect(self, run_id: str) -> None:
        """Look at once, and report this run's end even if it is never seen live."""
        self._expected.add(run_id)
        await self._look_around(listing=True)
        self._wake.set()

    async def watch(self) -> None:
        while True:
            self._wake.clear()
            await self._look_around(listing=time.monotonic() - self._listed_at >= _LISTING_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LIVE_S if self.live else _LISTING_S):
                    await self._wake.wait()

    async def _look_around(self, *, listing: bool) -> None:
        async with self._turn:
            try:
                await self._poll(listing)
                self._trouble = None
            except (FaucetError, OSError) as error:
                if self._trouble != explain(error):
                    self._trouble = explain(error)
                    self._post(RunsUnreadable(self._trouble))

    async def _poll(self, listing: bool) -> None:
        first = self._listed_at == -math.inf
        if listing:
            self._listed_at = time.monotonic()
            self._runs = await asyncio.to_thread(list_runs, self._config)
            monitored = await self._with_log()
        else:
            monitored = await self._with_log()
            for run in self.live:
                if not monitored or run.id != monitored.id:
                    self._update(await asyncio.to_thread(look, self._config, run.id))
        ended = [run for run in self._runs if run.id in self._expected and not run.progress.live]
        self._expected = (self._expected | {run.id for run in self.live}) - {run.id for run in ended}
        news = [run for run in self._runs if run.kind == "backfill" and run.id not in self._told_of_end]
        self._told_of_end |= {run.id for run in news if not run.progress.live}
        self._post(RunsSeen(monitored, news, ended, first))

    async def _with_log(self) -> RunSnapshot | None:
        run = _to_monitor(self._latest("run"), self._latest("backfill"))
        if run is None or _settled(self._monitored, run):
            return None
        if self._monitored is None or self._monitored.id != run.id:
            self._log_after = 0
        self._monitored = run = await asyncio.to_thread(look, self._config, run.id, self._log_after)
        self._log_after = max((line.number for line in run.log), default=self._log_after)
        self._update(run)
        return run

    def _latest(self, kind: RunKind) -> RunSnapshot | None:
        return _latest([run for run in self._runs if run.kind == kind])

    def _update(self, fresh: RunSnapshot) -> None:
        self._runs = [fresh if run.id == fresh.id else run for run in self._runs]


def current_runs(runs: Sequence[RunSnapshot]) -> list[RunSnapshot]:
    """Every live run, and the last of each kind that has none live."""
    last = (_latest([run for run in runs if run.kind == kind]) for kind in ("run", "backfill"))
    return [
        *(run for run in runs if run.progress.live),
        *(run for run in last if run and not run.progress.live),
    ]


def _latest(runs: Sequence[RunSnapshot]) -> RunSnapshot | None:
    # By its end: a long run matters more than a second one that it turned away meanwhile.
    return max(
        runs,
        key=lambda run: (run.progress.live, run.started_at if run.progress.live else run.taken_at),
        default=None,
    )


def _to_monitor(run: RunSnapshot | None, backfill: RunSnapshot | None) -> RunSnapshot | None:
    """A backfill has a tab of its own, so it does not hide a run that was live beside it."""
    if run and backfill and not run.progress.live and run.taken_at < backfill.started_at:
        return backfill
    return run or backfill


def _settled(shown: RunSnapshot | None, run: RunSnapshot | None) -> bool:
    return bool(shown and run and shown.id == run.id and not shown.progress.live)

"""The one watcher of a config's runs, whoever started them."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from textual.message import Message

from faucet_tui.console.history.current_runs import current_runs, to_monitor
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.runs import NO_LOG, get_snapshot, list_runs, sort_runs
from faucet_tui.core.errors import FaucetError, explain

_LIVE_S = 0.25
_CROWDED_S = 1.0
_CROWD = 1000
_LISTING_S = 1.5
_PATIENCE_S = 0.2
"""An answer that takes longer is picked up in a later round."""


@dataclass
class RunsSeen(Message):
    monitored: RunSnapshot | None
    """What the Monitor shows, with the log lines that it has not had. None if nothing is new."""
    backfills: list[RunSnapshot]
    """Each that is live, and those whose end the Backfill tab has not had."""
    ended: list[RunSnapshot]
    """Those that have ended since the last look."""
    first: bool


@dataclass
class RunsUnreadable(Message):
    reason: str


class _Question(NamedTuple):
    log_after: int
    answer: asyncio.Task[RunSnapshot]


class RunWatcher:
    def __init__(self, config: Path, post: Callable[[Message], object]) -> None:
        self._config = config
        self._post = post
        self._runs: dict[str, RunSnapshot] = {}
        self._questions: dict[str, _Question] = {}
        self._over: set[str] = set()
        self._chosen: str | None = None
        self._monitored: RunSnapshot | None = None
        self._log_after = 0
        self._listed_at = -math.inf
        self._trouble: str | None = None
        self._turn = asyncio.Lock()
        self._wake = asyncio.Event()
        self.launched: set[str] = set()
        """The runs that this console started."""

    @property
    def runs(self) -> list[RunSnapshot]:
        """Live ones first, then the last to end."""
        return sort_runs(self._runs.values())

    @property
    def live(self) -> list[RunSnapshot]:
        return sort_runs(run for run in self._runs.values() if run.progress.live)

    @property
    def current(self) -> list[RunSnapshot]:
        return current_runs(self.runs, self.launched)

    @property
    def monitored(self) -> RunSnapshot | None:
        return self._monitored

    @property
    def usual(self) -> RunSnapshot | None:
        """What the Monitor shows unless another is chosen."""
        return to_monitor(self.runs, self.launched)

    def choose(self, run_id: str | None) -> None:
        """Monitor this run from now on. None goes back to the usual one, whichever that becomes."""
        usual = self.usual
        follows = usual and usual.id == run_id and len(self.live) < 2
        self._chosen = None if follows else run_id
        self._wake.set()

    async def expect(self, run_id: str) -> None:
        """Look at once at a run that this console has started."""
        self.launched.add(run_id)
        self._chosen = None
        await self._look_around(listing=True)
        self._wake.set()

    async def watch(self) -> None:
        while True:
            self._wake.clear()
            await self._look_around(listing=time.monotonic() - self._listed_at >= _LISTING_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._rest()):
                    await self._wake.wait()

    def _rest(self) -> float:
        """A snapshot costs the run and the console in step with its partitions, so large ones are rarer."""
        if self._questions:
            return _LIVE_S
        if not (live := self.live):
            return _LISTING_S
        partitions = sum(len(run.progress.partitions) for run in live)
        return max(_LIVE_S, _CROWDED_S * min(1, partitions / _CROWD))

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
            await self._list()
        wanted = self._runs.get(self._chosen or "") or self.usual
        await self._ask(wanted)
        monitored = self._take_answers(wanted)
        news = [run for run in self.runs if run.id not in self._over]
        self._over = {run.id for run in self._runs.values() if not run.progress.live}
        ended = [run for run in news if run.id in self._over and (not first or run.id in self.launched)]
        self._post(RunsSeen(monitored, [run for run in news if run.kind == "backfill"], ended, first))

    async def _list(self) -> None:
        stored = await asyncio.to_thread(list_runs, self._config, ask=False, brief=True)
        # What a live run has said is newer than what it has stored.
        self._runs = {run.id: self._runs.get(run.id, run) if run.progress.live else run for run in stored}

    async def _ask(self, wanted: RunSnapshot | None) -> None:
        """Each run in a thread of its own, so that one which does not answer holds up no other."""
        asked = {run.id: NO_LOG for run in self.live}
        shown = self._monitored
        if wanted and not (shown and shown.id == wanted.id and not shown.progress.live):
            asked[wanted.id] = self._log_needed(wanted)
        prompt = []
        for run_id in asked.keys() - self._questions.keys():
            answer = asyncio.create_task(asyncio.to_thread(get_snapshot, self._config, run_id, asked[run_id]))
            self._questions[run_id] = _Question(asked[run_id], answer)
            if self._runs[run_id].responding:
                prompt.append(answer)
        if prompt:
            await asyncio.wait(prompt, timeout=_PATIENCE_S)

    def _take_answers(self, wanted: RunSnapshot | None) -> RunSnapshot | None:
        monitored = None
        for run_id, (log_after, answer) in list(self._questions.items()):
            if not answer.done():
                continue
            del self._questions[run_id]
            try:
                run = answer.result()
            except FaucetError:
                # Its record was pruned since the listing.
                self._runs.pop(run_id, None)
                continue
            if run_id in self._runs and self._runs[run_id].progress.live:
                self._runs[run_id] = run
            if wanted and run_id == wanted.id and log_after == self._log_needed(wanted):
                self._monitored = monitored = run
                self._log_after = max((line.number for line in run.log), default=log_after)
        return monitored

    def _log_needed(self, run: RunSnapshot) -> int:
        return self._log_after if self._monitored and self._monitored.id == run.id else 0

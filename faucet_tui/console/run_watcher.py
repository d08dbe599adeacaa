"""Polls a config's runs, whoever started them, and posts their snapshots to the app."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from textual.message import Message

from faucet_tui.console.current_runs import current_runs, to_monitor
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.runs import NO_LOG, get_snapshot, list_runs, sort_runs
from faucet_tui.core.errors import FaucetError, explain

_LIVE_POLL_S = 0.25
_LARGE_RUN_POLL_S = 1.0
_LARGE_RUN_PARTITIONS = 1000
_LISTING_S = 1.5
_RESPONSE_WAIT_S = 0.2
"""A response that takes longer is collected in a later poll."""


@dataclass
class RunsPolled(Message):
    monitored: RunSnapshot | None
    """The run for the Monitor, with only its new log lines. None if nothing is new."""
    backfills: list[RunSnapshot]
    """The live backfills, and those whose end has not been reported yet."""
    ended: list[RunSnapshot]
    """The runs that have ended since the last poll."""
    first: bool
    past: bool = False
    """Whether the monitored run is one that the user chose from the history."""


@dataclass
class RunsUnreadable(Message):
    reason: str


class _Request(NamedTuple):
    log_after: int
    response: asyncio.Task[RunSnapshot]


class RunWatcher:
    def __init__(self, config: Path, post: Callable[[Message], object]) -> None:
        self._config = config
        self._post = post
        self._runs: dict[str, RunSnapshot] = {}
        self._requests: dict[str, _Request] = {}
        self._ended_ids: set[str] = set()
        self._chosen: str | None = None
        self._monitored: RunSnapshot | None = None
        self._log_after = 0
        self._listed_at = -math.inf
        self._last_error: str | None = None
        self._lock = asyncio.Lock()
        self._wake = asyncio.Event()
        self.launched: set[str] = set()
        """The runs that this console started."""

    @property
    def runs(self) -> list[RunSnapshot]:
        """Lists the live runs first, then the most recently ended."""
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
    def default_run(self) -> RunSnapshot | None:
        """Returns the run that the Monitor shows unless the user chooses another."""
        return to_monitor(self.runs, self.launched)

    def choose(self, run_id: str | None) -> None:
        """Monitors this run from now on. None goes back to the default run, whichever that becomes."""
        default_run = self.default_run
        follows = default_run and default_run.id == run_id and len(self.live) < 2
        self._chosen = None if follows else run_id
        self._wake.set()

    async def expect(self, run_id: str) -> None:
        """Polls at once for a run that this console has just started."""
        self.launched.add(run_id)
        self._chosen = None
        await self._poll_and_report(listing=True)
        self._wake.set()

    async def watch(self) -> None:
        while True:
            self._wake.clear()
            await self._poll_and_report(listing=time.monotonic() - self._listed_at >= _LISTING_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(self._poll_interval()):
                    await self._wake.wait()

    def _poll_interval(self) -> float:
        """Returns the time between polls, which grows with the partitions, as a snapshot's cost does."""
        if self._requests:
            return _LIVE_POLL_S
        if not (live := self.live):
            return _LISTING_S
        partitions = sum(len(run.progress.partitions) for run in live)
        return max(_LIVE_POLL_S, _LARGE_RUN_POLL_S * min(1, partitions / _LARGE_RUN_PARTITIONS))

    async def _poll_and_report(self, *, listing: bool) -> None:
        async with self._lock:
            try:
                await self._poll(listing)
                self._last_error = None
            except (FaucetError, OSError) as error:
                if self._last_error != explain(error):
                    self._last_error = explain(error)
                    self._post(RunsUnreadable(self._last_error))

    async def _poll(self, listing: bool) -> None:
        first = self._listed_at == -math.inf
        if listing:
            self._listed_at = time.monotonic()
            await self._list()
        wanted = self._runs.get(self._chosen or "") or self.default_run
        await self._request_snapshots(wanted)
        monitored = self._collect_responses(wanted)
        unreported = [run for run in self.runs if run.id not in self._ended_ids]
        self._ended_ids = {run.id for run in self._runs.values() if not run.progress.live}
        ended = [
            run for run in unreported if run.id in self._ended_ids and (not first or run.id in self.launched)
        ]
        backfills, default_run = [run for run in unreported if run.kind == "backfill"], self.default_run
        past = bool(monitored and default_run and default_run.id != monitored.id)
        self._post(RunsPolled(monitored, backfills, ended, first, past))

    async def _list(self) -> None:
        stored = await asyncio.to_thread(list_runs, self._config, ask=False, brief=True)
        # A live run's last snapshot is newer than its stored record.
        self._runs = {run.id: self._runs.get(run.id, run) if run.progress.live else run for run in stored}

    async def _request_snapshots(self, wanted: RunSnapshot | None) -> None:
        """Requests each snapshot in its own thread, so that an unresponsive run delays no other."""
        log_offsets = {run.id: NO_LOG for run in self.live}
        shown = self._monitored
        if wanted and not (shown and shown.id == wanted.id and not shown.progress.live):
            log_offsets[wanted.id] = self._log_needed(wanted)
        awaited = []
        for run_id in log_offsets.keys() - self._requests.keys():
            response = asyncio.create_task(
                asyncio.to_thread(get_snapshot, self._config, run_id, log_offsets[run_id])
            )
            self._requests[run_id] = _Request(log_offsets[run_id], response)
            if self._runs[run_id].responding:
                awaited.append(response)
        if awaited:
            await asyncio.wait(awaited, timeout=_RESPONSE_WAIT_S)

    def _collect_responses(self, wanted: RunSnapshot | None) -> RunSnapshot | None:
        monitored = None
        for run_id, (log_after, response) in list(self._requests.items()):
            if not response.done():
                continue
            del self._requests[run_id]
            try:
                run = response.result()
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

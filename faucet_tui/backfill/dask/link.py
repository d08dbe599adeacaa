"""The coordinator's end of its dealings with one Dask worker. The other end is a post."""

import asyncio
import contextlib
import logging
import pickle
import pkgutil
import time
import uuid
from collections.abc import Callable
from typing import Any

from faucet_tui import __version__
from faucet_tui.backfill.dask import agent
from faucet_tui.backfill.dask.agent import LEASE_SECONDS
from faucet_tui.backfill.dask.preflight import Job
from faucet_tui.backfill.run.executor import Logged, Report, Task
from faucet_tui.control.messages import Progress
from faucet_tui.core.errors import explain

_log = logging.getLogger(__name__)

_OPEN_SECONDS = 60.0
_CLOSE_SECONDS = 1.0
_LAPSE_SECONDS = LEASE_SECONDS + 0.5
"""By then a post that was given up has ended its units."""


class Link:
    def __init__(self, client: Any, address: str, threads: int, hear: Callable[[Report], None]) -> None:
        self.address = address
        self.threads = threads
        self.tasks: dict[str, Task] = {}
        self.ready = False
        self.draining = False
        self._client = client
        self._hear = hear
        self._post = uuid.uuid4().hex
        self._futures: dict[str, Any] = {}
        """Dask keeps a task for as long as its future is held."""
        self._unheard: dict[str, float] = {}
        self._leaving = False
        self._listening: asyncio.Task[None] | None = None

    async def open(self, job: Job) -> str | None:
        """Why the worker cannot run the job, if it cannot."""
        try:
            problem = await self._ask(_OPEN_SECONDS, agent.open_post, self._post, job)
        except Exception as error:
            problem = _unanswered(error)
        self.ready = problem is None and not self._leaving
        return problem and f"worker {self.address}: {problem}"

    def run(self, task: Task) -> None:
        # Made here, it is pickled by value, so the scheduler needs no faucet-tui to read it.
        def run_unit(*arguments: object) -> None:
            pkgutil.resolve_name("faucet_tui.backfill.dask.agent:run_unit")(*arguments)

        unit_id = task.unit.id
        self.tasks[unit_id] = task
        self._unheard[unit_id] = time.monotonic()
        # Dask stores and shows a task's arguments, and the recipe may hold a password.
        arguments = (self._post, pickle.dumps((task.unit, task.may_create)))
        key = ("faucet-tui", unit_id, uuid.uuid4().hex)
        # With the scheduler gone this fails, and `tend` gives the unit back.
        with contextlib.suppress(Exception):
            self._futures[unit_id] = self._client.submit(
                run_unit, *arguments, key=key, workers=[self.address]
            )
        _log.debug("%s goes to worker %s", unit_id, self.address)

    def leave(self) -> None:
        self._leaving, self.ready = True, False
        if self._listening:
            self._listening.cancel()

    async def tend(self) -> list[Task]:
        """Pass news on until the worker is lost or left. Returns its units, once none can write."""
        self._listening = asyncio.create_task(self._listen())
        await asyncio.gather(self._listening, return_exceptions=True)
        self.ready = False
        for unit_id in self.tasks:
            self._hear(Report(unit_id, Progress(error=f"worker {self.address} has stopped answering")))
        lapsed = time.monotonic() + _LAPSE_SECONDS
        try:
            await self._ask(_CLOSE_SECONDS, agent.close_post, self._post)
        except Exception:
            if self.tasks:
                await asyncio.sleep(lapsed - time.monotonic())
        self._futures.clear()
        return list(self.tasks.values())

    async def _listen(self) -> None:
        while not self._leaving and all(self._stands(unit_id) for unit_id in self.tasks):
            news = await self._ask(LEASE_SECONDS, agent.collect_news, self._post, self.draining)
            if news is None:
                return
            for item in news:
                self._take(item)
            for unit_id, since in self._unheard.items():
                if time.monotonic() - since > LEASE_SECONDS:
                    why = f"waiting for worker {self.address}, which is paused or busy with other work"
                    self._hear(Report(unit_id, Progress(error=why)))

    def _stands(self, unit_id: str) -> bool:
        return unit_id in self._futures and self._futures[unit_id].status not in ("error", "cancelled")

    def _take(self, item: Report | Logged) -> None:
        if isinstance(item, Logged):
            _log.log(item.level, "%s", item.message)
            return
        self._unheard.pop(item.unit_id, None)
        if item.progress.state == "failed":
            _log.info("%s ran on worker %s", item.unit_id, self.address)
        if not item.progress.live:
            del self.tasks[item.unit_id], self._futures[item.unit_id]
        self._hear(item)

    async def _ask(self, seconds: float, function: Callable[..., object], *arguments: object) -> Any:
        return await _ask(self._client, self.address, seconds, function, *arguments)


async def version_problem(client: Any, worker: str) -> str | None:
    remedy = f"pip install '.[dask]' in a clone of faucet-tui {__version__}"
    try:
        version = await _ask(client, worker, _OPEN_SECONDS, pkgutil.resolve_name, "faucet_tui:__version__")
    except ImportError:
        return f"worker {worker} has no faucet-tui; install it there with: {remedy}"
    except Exception as error:
        return f"worker {worker}: {_unanswered(error)}"
    if version != __version__:
        return f"worker {worker} has faucet-tui {version}, not {__version__}; restart it after: {remedy}"
    return None


async def _ask(
    client: Any, worker: str, seconds: float, function: Callable[..., object], *arguments: object
) -> Any:
    async with asyncio.timeout(seconds):
        return (await client.run(function, *arguments, workers=[worker]))[worker]


def _unanswered(error: Exception) -> str:
    return "it does not answer" if isinstance(error, OSError) else explain(error)

"""Runs a backfill's windows on one Dask worker, for as long as the coordinator renews its lease.

Windows run in the processes of a local pool, never in the worker's own: only a process can be ended in the
middle of a write, and no resolved secret comes near Dask.
"""

import asyncio
import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

from distributed import get_worker

from faucet_tui.backfill.dask.preflight import Job, problem_here
from faucet_tui.backfill.run import pool
from faucet_tui.backfill.run.executor import Logged, Report, Task
from faucet_tui.backfill.run.pool import ProcessPool
from faucet_tui.control.messages import Progress
from faucet_tui.core.errors import explain

LEASE_SECONDS = 5.0
"""An agent that has not heard from its coordinator for this long ends its windows."""

_FIRST_CALL_SECONDS = 120.0
"""The first call waits for the slowest worker's check."""
_TICK_SECONDS = 0.02
_LONG_POLL_SECONDS = 0.2

_agents: dict[str, "_Agent"] = {}
_serving: ContextVar["_Agent | None"] = ContextVar("serving", default=None)


class _Agent:
    """Serves one backfill on this worker."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.events: deque[Report | Logged] = deque()
        self.draining = False
        self.expires_at = time.monotonic() + _FIRST_CALL_SECONDS
        self.closed = threading.Event()
        self._ending = False
        self._changed = threading.Condition()
        self._idle: list[ProcessPool] = []
        self._busy = 0

    @property
    def open(self) -> bool:
        return not self._ending and time.monotonic() < self.expires_at

    def end(self) -> None:
        self._ending = True

    def watch_lease(self, name: str) -> None:
        """Waits for the lease to end, then cleans up.

        It has its own thread, as the event loop may be blocked.
        """
        while self.open:
            time.sleep(_TICK_SECONDS)
        with self._changed:
            self.end()
            self._changed.wait_for(lambda: not self._busy)
        for idle in self._idle:
            idle.close()
        self.closed.set()
        del _agents[name]

    def run(self, task: Task, wanted: Callable[[], bool]) -> None:
        with self._changed:
            if not self.open:
                return
            self._busy += 1
            process = self._idle.pop() if self._idle else ProcessPool(self.job.folder_here)
        try:
            last = self._follow(process, task, wanted)
        except Exception as error:
            process.close()
            last = Report(task.unit.id, Progress(state="failed", error=explain(error)))
        if last is None:
            self.end()
            process.close()
        with self._changed:
            self._idle.append(process)
            self._busy -= 1
            self._changed.notify_all()
        if last:
            self.events.append(last)

    def _follow(self, process: ProcessPool, task: Task, wanted: Callable[[], bool]) -> Report | None:
        """Runs a window and gives its last report, or None if it must be ended."""
        if self.draining:
            return Report(task.unit.id, Progress(state="stopped"))
        self.events.append(Report(task.unit.id, Progress()))
        process.lease(self.expires_at)
        process.start(task)
        cancelled = False
        while self.open and wanted():
            process.lease(self.expires_at)
            if self.draining and not cancelled:
                cancelled = True
                process.cancel()
            for report in process.reports(_TICK_SECONDS):
                if not report.progress.live:
                    process.lease(None)
                    return report
                self.events.append(report)
        return None


async def open_agent(name: str, job: Job) -> str | None:
    """Starts an agent for the job, or says why this worker cannot run it."""
    if problem := await asyncio.to_thread(problem_here, job):
        return problem
    pool_log = logging.getLogger(pool.__name__)
    pool_log.setLevel(min([job.log_level, *(agent.job.log_level for agent in list(_agents.values()))]))
    pool_log.addFilter(_divert)
    logging.getLogger("distributed.worker").addFilter(_is_not_routine)
    _agents[name] = _Agent(job)
    threading.Thread(target=_agents[name].watch_lease, args=(name,), daemon=True).start()
    return None


async def poll_events(name: str, draining: bool) -> list[Report | Logged] | None:
    """Renews the lease, and waits briefly for reports and log lines. None if the agent has closed."""
    agent = _agents.get(name)
    if agent is None or not agent.open:
        return None
    now = time.monotonic()
    agent.expires_at, agent.draining = now + LEASE_SECONDS, draining
    while not agent.events and time.monotonic() < now + _LONG_POLL_SECONDS:
        await asyncio.sleep(_TICK_SECONDS / 4)
    return [agent.events.popleft() for _ in range(len(agent.events))]


async def close_agent(name: str) -> None:
    """Closes the agent, and returns once none of its processes is left."""
    if agent := _agents.get(name):
        agent.end()
        await asyncio.to_thread(agent.closed.wait)


def run_unit(name: str, pickled: bytes) -> None:
    """Runs a window as a Dask task, which holds one of the worker's threads meanwhile."""
    worker = get_worker()
    key = worker.get_current_task()

    def wanted() -> bool:
        # The scheduler cancels a client's tasks the moment its connection drops: long before the lease ends.
        known = worker.state.tasks.get(key)
        return known is not None and known.state != "cancelled" and not worker.status.name.startswith("clos")

    if agent := _agents.get(name):
        outer = _serving.set(agent)
        try:
            agent.run(Task(agent.job.config, *pickle.loads(pickled)), wanted)
        finally:
            _serving.reset(outer)


def _divert(record: logging.LogRecord) -> bool:
    """Sends a window's log lines to its coordinator, and keeps them out of the worker's log."""
    if agent := _serving.get():
        agent.events.append(Logged(record.levelno, record.getMessage()))
    return agent is None


def _is_not_routine(record: logging.LogRecord) -> bool:
    """Filters out Dask's log line for each poll, as there are several a second."""
    return record.args != (poll_events.__name__,)

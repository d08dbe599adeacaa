"""What a backfill keeps on a Dask worker.

Units run in the processes of a local pool, never in the worker's own: only a process can be ended
in the middle of a write, and no resolved secret comes near Dask.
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
"""A post that has not heard from its coordinator for this long ends its units."""

_FIRST_CALL_SECONDS = 120.0
"""The first call waits for the slowest worker's check."""
_TICK_SECONDS = 0.02
_HOLD_SECONDS = 0.2

_posts: dict[str, "_Post"] = {}
_serving: ContextVar["_Post | None"] = ContextVar("serving", default=None)


class _Post:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.news: deque[Report | Logged] = deque()
        self.draining = False
        self.lapses_at = time.monotonic() + _FIRST_CALL_SECONDS
        self.closed = threading.Event()
        self._ending = False
        self._change = threading.Condition()
        self._idle: list[ProcessPool] = []
        self._busy = 0

    @property
    def open(self) -> bool:
        return not self._ending and time.monotonic() < self.lapses_at

    def end(self) -> None:
        self._ending = True

    def keep(self, name: str) -> None:
        """On a thread of its own, since the worker's event loop may be held up."""
        while self.open:
            time.sleep(_TICK_SECONDS)
        with self._change:
            self.end()
            self._change.wait_for(lambda: not self._busy)
        for idle in self._idle:
            idle.close()
        self.closed.set()
        del _posts[name]

    def run(self, task: Task, wanted: Callable[[], bool]) -> None:
        with self._change:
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
        with self._change:
            self._idle.append(process)
            self._busy -= 1
            self._change.notify_all()
        if last:
            self.news.append(last)

    def _follow(self, process: ProcessPool, task: Task, wanted: Callable[[], bool]) -> Report | None:
        """Its last report, or None if it must be ended."""
        if self.draining:
            return Report(task.unit.id, Progress(state="stopped"))
        self.news.append(Report(task.unit.id, Progress()))
        process.lease(self.lapses_at)
        process.start(task)
        cancelled = False
        while self.open and wanted():
            process.lease(self.lapses_at)
            if self.draining and not cancelled:
                cancelled = True
                process.cancel()
            for report in process.reports(_TICK_SECONDS):
                if not report.progress.live:
                    process.lease(None)
                    return report
                self.news.append(report)
        return None


async def open_post(name: str, job: Job) -> str | None:
    """Why this worker cannot run the job, if it cannot."""
    if problem := await asyncio.to_thread(problem_here, job):
        return problem
    pool_log = logging.getLogger(pool.__name__)
    pool_log.setLevel(min([job.log_level, *(post.job.log_level for post in list(_posts.values()))]))
    pool_log.addFilter(_divert)
    logging.getLogger("distributed.worker").addFilter(_is_not_routine)
    _posts[name] = _Post(job)
    threading.Thread(target=_posts[name].keep, args=(name,), daemon=True).start()
    return None


async def collect_news(name: str, draining: bool) -> list[Report | Logged] | None:
    """Renews the lease, and waits a moment for news. None if the post has closed."""
    post = _posts.get(name)
    if post is None or not post.open:
        return None
    now = time.monotonic()
    post.lapses_at, post.draining = now + LEASE_SECONDS, draining
    while not post.news and time.monotonic() < now + _HOLD_SECONDS:
        await asyncio.sleep(_TICK_SECONDS / 4)
    return [post.news.popleft() for _ in range(len(post.news))]


async def close_post(name: str) -> None:
    """Returns once none of its processes is left."""
    if post := _posts.get(name):
        post.end()
        await asyncio.to_thread(post.closed.wait)


def run_unit(name: str, pickled: bytes) -> None:
    """The Dask task. It holds one of the worker's threads for as long as its unit runs."""
    worker = get_worker()
    key = worker.get_current_task()

    def wanted() -> bool:
        # The scheduler cancels a client's tasks the moment its connection drops: long before the lease ends.
        known = worker.state.tasks.get(key)
        return known is not None and known.state != "cancelled" and not worker.status.name.startswith("clos")

    if post := _posts.get(name):
        outer = _serving.set(post)
        try:
            post.run(Task(post.job.recipe, *pickle.loads(pickled)), wanted)
        finally:
            _serving.reset(outer)


def _divert(record: logging.LogRecord) -> bool:
    """A unit's log lines go to its coordinator, and not into the worker's log."""
    if post := _serving.get():
        post.news.append(Logged(record.levelno, record.getMessage()))
    return post is None


def _is_not_routine(record: logging.LogRecord) -> bool:
    """Dask would log each of the several calls a second."""
    return record.args != (collect_news.__name__,)

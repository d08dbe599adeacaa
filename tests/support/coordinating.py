"""A coordinator whose units end when the test says so."""

import queue
from datetime import UTC, datetime

from faucet_tui.backfill.plan.planner import Request, make_plan
from faucet_tui.backfill.run.coordinator import Coordinator
from faucet_tui.backfill.run.executor import Executor, Report
from faucet_tui.config.loader import require_config
from faucet_tui.control.messages import Progress
from faucet_tui.state.ledger import Ledger
from tests.support.backfills import write_config

DONE = Progress(state="completed", rows_read=3, rows_written=3)
TEN_DAYS = Request("2026-05-01", "2026-05-11", "1d", 2)


class Scripted(Executor):
    """Gives the first units `endings`; the others run until a cancel, if they heed one."""

    def __init__(self, endings, heeds_cancel=True):
        self.tasks = []
        self.running = []
        self.waiting = queue.SimpleQueue()
        self._endings = list(endings)
        self._heeds_cancel = heeds_cancel

    def start(self, task):
        self.tasks.append(task)
        if self._endings:
            self.waiting.put(Report(task.unit.id, self._endings.pop(0)))
        else:
            self.running.append(task.unit.id)

    def end(self, progress):
        """End the unit that has run the longest."""
        self.waiting.put(Report(self.running.pop(0), progress))

    def reports(self, timeout):
        try:
            return [self.waiting.get(timeout=timeout)]
        except queue.Empty:
            return []

    def cancel(self):
        while self._heeds_cancel and self.running:
            self.waiting.put(Report(self.running.pop(), Progress(state="stopped")))

    def close(self):
        self.running.clear()


def coordinator_for(executor, mode="new", request=TEN_DAYS, now=datetime(2030, 1, 1, tzinfo=UTC), **config):
    loaded = require_config(write_config(**config))
    return Coordinator(loaded, make_plan(loaded, request), mode, executor, now.timestamp)


def finish(mode="new", **options):
    executor = Scripted([DONE] * 100)
    return coordinator_for(executor, mode, **options).run(), executor.tasks


def stored(progress):
    with require_config(None).state.open() as database:
        return Ledger(database).units(progress.backfill.ledger_id)

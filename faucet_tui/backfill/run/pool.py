"""Runs windows in processes on this machine, each started once and then reused."""

import contextlib
import logging
import multiprocessing.connection
import signal
import subprocess
import sys

from faucet_tui.backfill.run.executor import Cancel, Executor, Lease, Logged, Report, Retire, Task
from faucet_tui.control.messages import Progress
from faucet_tui.core.errors import explain

_log = logging.getLogger(__name__)


class ProcessPool(Executor):
    def __init__(self, folder: str | None = None) -> None:
        """Starts its processes in `folder`, or else in the working directory."""
        self._folder = folder
        self._processes: list[_Process] = []
        self._unstarted: list[Report] = []
        self._lease = Lease(None)

    def lease(self, until: float | None) -> None:
        """Makes its processes exit at `until` on the monotonic clock, even if this one is frozen."""
        if until != self._lease.until:
            self._lease = Lease(until)
            for process in self._processes:
                process.send(self._lease)

    def start(self, task: Task) -> None:
        idle = next((each for each in self._processes if each.unit_id is None and each.alive), None)
        if idle is None:
            try:
                self._processes.append(idle := _Process(self._folder))
            except OSError as error:
                cause = f"cannot start its process: {explain(error)}; lower the concurrency"
                self._unstarted.append(Report(task.unit.id, Progress(state="failed", error=cause)))
                return
            idle.send(self._lease)
        idle.unit_id = task.unit.id
        idle.send(task)

    def reports(self, timeout: float) -> list[Report]:
        if self._unstarted:
            reports, self._unstarted = self._unstarted, []
            return reports
        ready = multiprocessing.connection.wait([each.connection for each in self._processes], timeout)
        reports = [report for each in self._processes if each.connection in ready for report in each.read()]
        self._processes = [each for each in self._processes if not each.connection.closed]
        return reports

    def trim(self, concurrency: int) -> None:
        if (surplus := len(self._processes) - concurrency) > 0:
            for process in [each for each in self._processes if each.unit_id is None][:surplus]:
                self._processes.remove(process)
                process.kill()

    def cancel(self) -> None:
        for process in self._processes:
            process.send(Cancel())

    def close(self) -> None:
        while self._processes:
            self._processes.pop().kill()


class _Process:
    def __init__(self, folder: str | None) -> None:
        self.unit_id: str | None = None
        self.connection, theirs = multiprocessing.connection.Pipe()
        with theirs:
            # A new interpreter, since a fork would copy our threads' locks; with -P, since a csv.py
            # in the working folder is not ours; in its own session, out of reach of the terminal's Ctrl-C.
            arguments = (str(theirs.fileno()), str(_log.getEffectiveLevel()))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "faucet_tui.backfill.run.child", *arguments],
                stdin=subprocess.DEVNULL,
                cwd=folder,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._reusable = True

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Task | Cancel | Lease) -> None:
        # If it has died, the next read says so.
        with contextlib.suppress(OSError):
            self.connection.send(message)

    def read(self) -> list[Report]:
        """Receives the one message that is waiting."""
        try:
            message = self.connection.recv()
        except (EOFError, OSError):
            return self._report_exit()
        match message:
            case Logged(level, text):
                _log.log(level, "%s: %s", self.unit_id or "pool", text)
            case Retire():
                self._reusable = False
            # A live report can be overtaken by its window's last one.
            case Report(self.unit_id, progress):
                if not progress.live:
                    self.unit_id = None
                    if not self._reusable:
                        self.kill()
                return [message]
        return []

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self.connection.close()

    def _report_exit(self) -> list[Report]:
        # Its pipe closes a moment before it exits: let it give its own status.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.kill()
        if self.unit_id is None:
            return []
        status = self._process.returncode
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        hint = "; if memory ran out, lower the concurrency" if status == -signal.SIGKILL else ""
        error = f"its process ({self._process.pid}) {how}{hint}"
        return [Report(self.unit_id, Progress(state="failed", error=error))]

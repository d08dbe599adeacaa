"""Starts the real command, follows what it is doing, and kills it with -9 from outside at a chosen moment."""

import itertools
import os
import select
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import COMMAND

_TRACER = Path(__file__).with_name("tracer")
_LATEST = {"connecting": 2, "writing": 12, "committing": 2}
"""A kill is aimed at one of the first so many times that its phase begins."""


@dataclass(frozen=True)
class Kill:
    """Where one landed, which on a busy machine can be past its aim."""

    phase: str
    rows_had_moved: bool


class Trace:
    """What the processes of one launch have told of themselves."""

    def __init__(self, pipe, lengths):
        self.under_way = Counter()
        self.ended = set()
        self._pipe, self._lengths, self._began = pipe, lengths, {}

    def read(self, seconds):
        """The phases that have begun since the last call, each with its process."""
        begun = []
        # Each line is one write, and this is as much as a pipe holds, so none is read by halves.
        ready = select.select([self._pipe], [], [], seconds)[0]
        for line in os.read(self._pipe, 2**20).decode().splitlines() if ready else []:
            pid, phase, edge, at = line.split()
            key = (int(pid), phase)
            if edge == "begins":
                begun.append(key)
                self.under_way[key] += 1
                self._began[key] = float(at)
            elif self.under_way[key]:
                self.under_way[key] -= 1
                self._lengths[phase] = float(at) - self._began[key]
                self.ended.add(phase)
        return begun

    def landing(self, aim, pid=None):
        """Asked after a kill of that process, or of the whole launch."""
        self.read(0)
        doing = [phase for one, phase in +self.under_way if pid in (one, None)]
        return Kill(aim if aim in doing else doing[-1] if doing else "between calls", "writing" in self.ended)


class Killer:
    def __init__(self, arguments, phases, random):
        self._command, self._phases, self._random = [*COMMAND, *arguments], phases, random
        self._launches = itertools.count()
        self._lengths = {}
        """How long each phase took when it last ran."""

    def kill_the_command(self):
        """The kill, in a list that is empty if the command completed first."""
        with self._launch() as (process, trace):
            aim, pid = self._await_moment(process, trace, spared=())
            if pid:
                process.kill()
            process.wait()
            kill = trace.landing(aim)
        assert process.returncode in (0, -signal.SIGKILL), self._log()
        return [kill] if process.returncode else []

    def kill_pool_processes(self, most):
        """The kills that the backfill, which runs on to its end, confirms."""
        kills = {}
        with self._launch() as (process, trace):
            while process.poll() is None and len(kills) < most:
                aim, pid = self._await_moment(process, trace, spared=(process.pid, *kills))
                if pid:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                    kills[pid] = trace.landing(aim, pid)
            while process.poll() is None:
                trace.read(0.05)
        log = self._log()
        confirmed = [kill for pid, kill in kills.items() if f"process ({pid}) was killed by signal 9" in log]
        assert process.returncode == len(confirmed), log
        return confirmed

    def _await_moment(self, process, trace, spared):
        """The phase aimed at, and the process that is now in it, unless the command has ended."""
        aim, _, after = self._random.choice(self._phases).partition(" after ")
        left, share = self._random.randint(1, _LATEST.get(aim, 1)), self._random.random()
        while process.poll() is None:
            for pid, phase in trace.read(0.05):
                left -= phase == aim and (not after or after in trace.ended) and pid not in spared
                if not left:
                    time.sleep(share * self._lengths.get(aim, 0.3 if aim == "starting" else 0))
                    return aim, pid
        return aim, None

    @contextmanager
    def _launch(self):
        # A pipe for each launch, since a killed backfill's processes outlive it by a moment.
        path = Path(f"trace-{next(self._launches)}").absolute()
        os.mkfifo(path)
        variables = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_TRACER), os.environ.get("PYTHONPATH")])),
            "KILL_TRIAL_TRACE": str(path),
        }
        with path.open("r+b", buffering=0) as pipe, Path("log").open("w") as log:
            process = subprocess.Popen(self._command, env=variables, stdout=log, stderr=log)
            try:
                yield process, Trace(pipe.fileno(), self._lengths)
            finally:
                process.kill()
                process.wait()
        assert "Traceback" not in self._log(), self._log()

    def _log(self):
        return Path("log").read_text()

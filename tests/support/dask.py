"""A real Dask scheduler and workers on the loopback interface, each a process.

Run as a program, it is one of them: `scheduler PORT`, or `worker ADDRESS [VERSION]`.
"""

import asyncio
import os
import subprocess
import sys
import threading

HOST = "127.0.0.1"


class Cluster:
    def __init__(self, folder, port, variables):
        self.address = f"tcp://{HOST}:{port}"
        self.workers = {}
        """The processes, by address."""
        self._folder = folder
        self._variables = variables
        self._started = []
        self._port = port
        self.scheduler = None

    def mend(self):
        """Start whatever it takes to have a scheduler and two workers."""
        if self.scheduler is None or self.scheduler.poll() is not None:
            self.close()
            self.scheduler = self._start("scheduler", self._port)
            assert self.scheduler.stdout.readline(), self.log()
        self.add_workers(2 - len(self.workers))

    def add_workers(self, count=1, version=None):
        """Their addresses. `version` is the faucet-tui that they claim to have, or "none"."""
        started = [self._start("worker", self.address, *([version] if version else [])) for _ in range(count)]
        added = {process.stdout.readline().strip(): process for process in started}
        assert all(added), self.log()
        self.workers.update(added)
        return list(added)

    def kill_worker(self, address):
        process = self.workers.pop(address)
        process.kill()
        process.wait()

    def log(self):
        return (self._folder / "cluster.log").read_text()

    def close(self):
        self.workers.clear()
        while self._started:
            with self._started.pop() as process:
                process.kill()

    def _start(self, *arguments):
        with (self._folder / "cluster.log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", __file__, *map(str, arguments)],
                cwd=self._folder,
                env={**os.environ, **self._variables, "DASK_TEMPORARY_DIRECTORY": str(self._folder)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self._started.append(process)
        return process


def _stay_on_loopback(event, arguments):
    """Left to itself, Dask learns its own address by connecting a socket to a public one."""
    address = arguments[1] if event in ("socket.connect", "socket.bind") else None
    if isinstance(address, tuple) and address[0] != HOST:
        print(f"stopped before leaving the loopback interface for {address}", file=sys.stderr, flush=True)
        os._exit(1)


def _end_with_the_tests():
    os.read(0, 1)
    os._exit(0)


async def _serve(role, where, version=None):
    from distributed import Scheduler, Worker

    if role == "scheduler" or version == "none":
        sys.modules["faucet_tui"] = None
    elif version:
        import faucet_tui

        faucet_tui.__version__ = version
    quiet = {"host": HOST, "dashboard": False, "dashboard_address": f"{HOST}:0"}
    node = Scheduler(port=int(where), **quiet) if role == "scheduler" else Worker(where, nthreads=2, **quiet)
    async with node:
        print(node.address, flush=True)
        await node.finished()


if __name__ == "__main__":
    sys.addaudithook(_stay_on_loopback)
    threading.Thread(target=_end_with_the_tests, daemon=True).start()
    asyncio.run(_serve(*sys.argv[1:]))

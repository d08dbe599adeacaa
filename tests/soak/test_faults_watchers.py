"""Whoever watches a run stops reading: its control socket, or its standard error."""

import socket
import subprocess
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import pytest

from faucet_tui.control.messages import GetSnapshot
from faucet_tui.control.records import RunFiles
from faucet_tui.control.runs import list_runs
from faucet_tui.worker.control_socket import MOST_CLIENTS
from tests.support.faults import (
    CONFIG,
    FOLLOWED,
    add_rows,
    committed,
    configure,
    delivered,
    seen,
    stopped,
    thorough,
)
from tests.support.processes import wait_until
from tests.support.soak import scale


def deaf_client(path):
    """It asks until nothing more is taken, and reads no answer."""
    link = socket.socket(socket.AF_UNIX)
    link.connect(path)
    link.setblocking(False)
    with suppress(BlockingIOError, BrokenPipeError):
        link.sendall((msgspec.json.encode(GetSnapshot(0)) + b"\n") * scale(100, 10_000))
    return link


def is_cut_off(link):
    try:
        link.send(b" ")
    except BlockingIOError:
        return False
    except OSError:
        return True
    return False


@pytest.mark.thorough
def test_consoles_that_stop_reading_hold_up_nothing_and_only_so_many_are_kept(start):
    configure(source=FOLLOWED)
    add_rows(range(10))
    worker = start("run", CONFIG)
    path = RunFiles.of(CONFIG, seen(worker, committed(10)).id).load().socket
    with ExitStack() as stack:
        links = [stack.enter_context(deaf_client(path)) for _ in range(MOST_CLIENTS + scale(8, 150))]
        add_rows(range(10, 20))
        seen(worker, lambda run: run.responding and committed(20)(run))
        wait_until(lambda: sum(not is_cut_off(link) for link in links) <= MOST_CLIENTS, 25)
        stopped(worker)
    assert delivered() == Counter(range(20))


@thorough
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no /dev/full")
def test_a_full_disk_under_the_log_costs_no_row(start):
    configure()
    add_rows(range(10))
    with Path("/dev/full").open("w") as full:
        worker = start("run", CONFIG, stdout=subprocess.DEVNULL, stderr=full)
    worker.wait()
    assert [run.progress.state for run in list_runs(CONFIG)] == ["completed"]
    assert delivered() == Counter(range(10))

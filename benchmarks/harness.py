"""Runs contenders in turn as whole processes, and checks what each produced."""

import os
import sys

from benchmarks.process import NotRun, empty_work, measure
from benchmarks.report import report

AGAINST = {"all": ("ours", "limit", "peer"), "limits": ("ours", "limit"), "none": ("ours",)}
"""Who runs, by the value of the environment variable of this name."""

_SLOW_S = 5


def _run(contender):
    empty_work()
    contender.reset()
    return measure(contender.command, contender.read_output)


def take_turn(contender, *, warm_up=True):
    """The first run is checked. If it was quick enough for cold caches to matter, it is not counted."""
    try:
        cost = _run(contender)
        if not contender.costs:
            if not contender.is_right():
                raise NotRun("its output does not hold the rows that it should")
            if warm_up and cost.seconds < _SLOW_S:
                cost = _run(contender)
    except NotRun as reason:
        if contender.role == "ours":
            sys.exit(f"{contender.name} failed: {reason}")
        contender.why_not_run = str(reason)
    else:
        contender.costs.append(cost)


def compare(title, contenders, rounds, most_mib=None):
    """The first contender is the yardstick. Targets apply to the first of ours."""
    contenders = [each for each in contenders if each.role in AGAINST[os.environ.get("AGAINST", "all")]]
    for _ in range(rounds):
        for contender in contenders:
            if not contender.why_not_run:
                take_turn(contender)
    report(f"{title} (median of {rounds}; outputs checked)", contenders, most_mib)

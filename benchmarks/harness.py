"""Runs contenders in turn as whole processes, and checks what each produced."""

import os
import sys

from benchmarks.process import NotRun, empty_work, measure
from benchmarks.report import report

AGAINST = {"all": ("ours", "limit", "peer"), "limits": ("ours", "limit"), "none": ("ours",)}
"""Who runs, by the value of the environment variable of this name."""

_SLOW_S = 5


def _run(contender, setting):
    empty_work()
    contender.reset()
    return measure([*contender.command, *contender.settings[setting]], contender.read_output)


def _checked_run(contender, setting):
    cost = _run(contender, setting)
    if not contender.is_right():
        raise NotRun("its output does not hold the rows that it should")
    return cost


def _first_turn(contender, warm_up):
    """A run so quick that cold caches could matter is made again."""
    costs, reasons = {}, []
    for setting in contender.settings:
        try:
            costs[setting] = _checked_run(contender, setting)
        except NotRun as reason:
            reasons.append((setting, reason))
    if not costs:
        raise reasons[0][1]
    for setting, reason in reasons:
        print(f"\n{contender.name} with {setting}: not run: {reason}")
    fastest = min(costs, key=lambda setting: costs[setting].seconds)
    if fastest:
        contender.name += f" ({fastest})"
        contender.settings = {fastest: contender.settings[fastest]}
    return _run(contender, fastest) if warm_up and costs[fastest].seconds < _SLOW_S else costs[fastest]


def take_turn(contender, *, warm_up=True):
    try:
        cost = _run(contender, *contender.settings) if contender.costs else _first_turn(contender, warm_up)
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

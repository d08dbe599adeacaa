"""Prints a job's figures, and each of its targets as met or missed."""

import os


def report_target(target, measured, met):
    print(f"  {'met   ' if met else 'MISSED'}  {target}: {measured}")


def report_load():
    print(f"  load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def report_peak(name, mib, most_mib):
    report_target(f"{name} at most {most_mib} MiB", f"{mib:.0f} MiB", mib <= most_mib)


def _report_figures(contender, yardstick):
    if contender.why_not_run:
        reason = contender.why_not_run.replace("\n", "\n      ")
        print(f"  {contender.name:<34}not run: {reason}")
        return
    times = [cost.seconds for cost in contender.costs]
    spread = f"({min(times):.2f}–{max(times):.2f})"
    print(
        f"  {contender.name:<34}{contender.seconds:6.2f} s {spread:<15}"
        f"{contender.seconds / yardstick.seconds:6.2f}×   CPU {contender.cpu_seconds:6.2f} s"
        f"{contender.mib:7.0f} MiB"
    )


def _report_race(ours, other):
    is_limit = other.role == "limit"
    target = f"at most {other.target:g}× the time of" if is_limit else f"{other.target:g}× as fast as"
    target = f"{target} {other.name}"
    if other.why_not_run:
        print(f"  open    {target}: not run")
    elif is_limit:
        ratio = ours.seconds / other.seconds
        report_target(target, f"{ratio:.2f}×", ratio <= other.target)
    else:
        ratio = other.seconds / ours.seconds
        report_target(target, f"{ratio:.2f}×", ratio >= other.target)


def report(title, contenders, most_mib):
    ours = next(each for each in contenders if each.role == "ours")
    yardstick = next(each for each in contenders if not each.why_not_run)
    print(f"\n{title}")
    for contender in contenders:
        _report_figures(contender, yardstick)
    for contender in contenders:
        if contender.target:
            _report_race(ours, contender)
    if most_mib:
        report_peak("peak memory", ours.mib, most_mib)
    report_load()

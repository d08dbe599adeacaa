from collections import Counter

from tests.support.soak import scale


def pytest_collection_modifyitems(config, items):
    if left_out := scale([item for item in items if item.get_closest_marker("soak")], []):
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def pytest_terminal_summary(terminalreporter):
    """The totals of the kill trial, over the tests that passed."""
    reports = terminalreporter.stats.get("passed", [])
    kills = [value for report in reports for name, value in report.user_properties if name == "kill"]
    if kills:
        phases = Counter(phase for phase, _ in kills).most_common()
        terminalreporter.section("kill -9")
        terminalreporter.line(f"{len(kills)} kills, {sum(moved for _, moved in kills)} after rows had moved")
        terminalreporter.line(", ".join(f"{phase}: {count}" for phase, count in phases))

"""Passes the check, since a standard stream has nothing to connect to."""

from faucet_tui.connectors.stdout.config import StdoutSinkConfig
from faucet_tui.data.inspection import CheckReport, PlannedRun


def check_sink(config: StdoutSinkConfig, report: CheckReport, planned: PlannedRun) -> None:
    with report.checking("stream", "destination"):
        report.ok(f"rows are printed to {config.destination}")

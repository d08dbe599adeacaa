"""A standard stream has nothing to connect to."""

from faucet_tui.connectors.stdout.config import StdoutSinkConfig
from faucet_tui.data.inspection import CheckReport, PlannedRun


def check_sink(config: StdoutSinkConfig, exam: CheckReport, planned: PlannedRun) -> None:
    with exam.checking("stream", "destination"):
        exam.ok(f"rows are printed to {config.destination}")

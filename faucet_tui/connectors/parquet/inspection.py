"""Checks Parquet paths and buckets. Opening the source reads every file's footer, which checks the rest."""

from faucet_tui.connectors.files.inspection import require_writable, require_writable_folder
from faucet_tui.connectors.parquet.config import ParquetSinkConfig, ParquetSourceConfig
from faucet_tui.connectors.s3.inspection import check_bucket, check_columns
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun


def check_source(config: ParquetSourceConfig, report: CheckReport) -> Keys:
    if config.source.type == "s3":
        check_bucket(config.source.address, report, "source")
        return ("source", "key" if config.source.key else "prefix")
    return ("source", "pattern" if config.source.pattern else "path")


def check_sink(config: ParquetSinkConfig, report: CheckReport, planned: PlannedRun) -> None:
    if config.destination.type == "s3":
        check_bucket(config.destination.address, report, "destination", writing=True)
    else:
        _check_path(config, report)
    check_columns(report, planned)


def _check_path(config: ParquetSinkConfig, report: CheckReport) -> None:
    with report.checking("destination", "destination", "path"):
        path = config.path
        if config.names_a_file:
            require_writable(path)
        else:
            require_writable_folder(path)
        report.ok(f"{path} {'can be written' if path.exists() else 'will be created'}")

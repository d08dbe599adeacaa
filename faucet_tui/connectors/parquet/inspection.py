"""Checks of Parquet files. Opening the source reads every file's footer, which says the rest."""

from faucet_tui.connectors.files.inspection import require_writable, require_writable_folder
from faucet_tui.connectors.parquet.config import ParquetSinkConfig, ParquetSourceConfig
from faucet_tui.connectors.s3.inspection import check_bucket, check_columns
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun


def check_source(config: ParquetSourceConfig, exam: CheckReport) -> Keys:
    if config.source.type == "s3":
        check_bucket(config.source.address, exam, "source")
        return ("source", "key" if config.source.key else "prefix")
    return ("source", "pattern" if config.source.pattern else "path")


def check_sink(config: ParquetSinkConfig, exam: CheckReport, planned: PlannedRun) -> None:
    if config.destination.type == "s3":
        check_bucket(config.destination.address, exam, "destination", writing=True)
    else:
        _check_path(config, exam)
    check_columns(exam, planned)


def _check_path(config: ParquetSinkConfig, exam: CheckReport) -> None:
    with exam.checking("destination", "destination", "path"):
        path = config.path
        if config.names_a_file:
            require_writable(path)
        else:
            require_writable_folder(path)
        exam.ok(f"{path} {'can be written' if path.exists() else 'will be created'}")

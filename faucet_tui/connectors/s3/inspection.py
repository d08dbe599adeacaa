"""Checks a bucket without writing to it. Opening the source lists its objects, which checks the rest."""

from faucet_tui.connectors.parquet.columns import payload_of
from faucet_tui.connectors.s3.bucket import Bucket, DeniedError
from faucet_tui.connectors.s3.config import Address, S3SinkConfig, S3SourceConfig
from faucet_tui.core.errors import TransientError
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun


def check_source(config: S3SourceConfig, report: CheckReport) -> Keys:
    check_bucket(config.address, report)
    return ("prefix",)


def check_sink(config: S3SinkConfig, report: CheckReport, planned: PlannedRun) -> None:
    check_bucket(config.address, report, writing=True)
    if config.format == "parquet":
        check_columns(report, planned)


def check_bucket(address: Address, report: CheckReport, *keys: str, writing: bool = False) -> None:
    bucket = Bucket(address)
    with report.checking("bucket", *keys, "bucket"):
        try:
            bucket.require()
        except DeniedError as error:
            report.warn(f"{error}. A run can still work, if the credentials are only for some keys")
        except TransientError:
            report.blame(*keys, "endpoint_url" if address.endpoint_url else "bucket")
            raise
        else:
            untried = "; only a run shows whether it can be written" if writing else ""
            report.ok(f"{bucket.url()} exists{untried}")


def check_columns(report: CheckReport, planned: PlannedRun) -> None:
    with report.checking("columns"):
        if tables := [payload_of(batch).table for batch in planned.first_rows()]:
            report.ok(f"the first rows make the columns {', '.join(tables[0].column_names)}")

"""Checks a CSV file as any text file, and the header that rows would be appended under."""

from pathlib import Path

from faucet_tui.connectors.csv.config import CsvSinkConfig
from faucet_tui.connectors.csv.sink import CsvSink
from faucet_tui.connectors.files import inspection
from faucet_tui.connectors.files.compression import DamagedError, unpacked
from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.files.inspection import check_source
from faucet_tui.connectors.files.staging import is_stream
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.inspection import CheckReport, PlannedRun

__all__ = ["check_sink", "check_source"]


def check_sink(config: CsvSinkConfig, report: CheckReport, planned: PlannedRun) -> None:
    inspection.check_sink(config, report, planned)
    path = Path(config.path)
    if not path.is_file() or is_stream(path) or not config.write_headers or planned.opening().replacing:
        return
    with report.checking("columns", "path"):
        sink = CsvSink(config)
        try:
            with (
                path.open("rb") as file,
                unpacked(file, 0, codec(config.path, config.compression)) as content,
            ):
                sink.adopt(content)
        except DamagedError as error:
            raise FaucetError(f"cannot append to {path}: {error}; fix it, or choose another file") from None
        if batches := planned.first_rows():
            for batch in batches:
                sink.chunks([sink.prepare(batch)])
                sink.written()
            report.ok("the first rows can go under its header")

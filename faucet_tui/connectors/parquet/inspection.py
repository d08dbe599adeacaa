"""Checks of Parquet files. Opening the source reads every file's footer, which says the rest."""

from faucet_tui.connectors.files.inspection import require_writable, require_writable_folder
from faucet_tui.connectors.parquet.config import ParquetSinkConfig, ParquetSourceConfig
from faucet_tui.data.inspection import Examination, Keys, Outlook


def check_source(config: ParquetSourceConfig, exam: Examination) -> Keys:
    return ("source", "pattern" if config.source.pattern else "path")


def check_sink(config: ParquetSinkConfig, exam: Examination, outlook: Outlook) -> None:
    with exam.checking("destination", "destination", "path"):
        path = config.path
        if config.names_a_file:
            require_writable(path)
        else:
            require_writable_folder(path)
        exam.ok(f"{path} {'can be written' if path.exists() else 'will be created'}")
    with exam.checking("columns"):
        if tables := [batch.table() for batch in outlook.first_rows()]:
            exam.ok(f"the first rows make the columns {', '.join(tables[0].column_names)}")

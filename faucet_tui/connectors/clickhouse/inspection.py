"""Checks a ClickHouse table without inserting into it."""

from contextlib import closing

from faucet_tui.connectors.clickhouse.client import Servers
from faucet_tui.connectors.clickhouse.config import ClickhouseSinkConfig
from faucet_tui.connectors.clickhouse.table import Table
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.data.evolve import Policy
from faucet_tui.data.inspection import CheckReport, PlannedRun

_NO_TABLE = ("(code 60)", "(code 81)")


def check_sink(config: ClickhouseSinkConfig, report: CheckReport, planned: PlannedRun) -> None:
    with report.checking("table", "url" if config.url else "host"), closing(Servers(config)) as servers:
        try:
            definition = servers.definition()
        except TransientError as error:
            raise FaucetError(f"{error}; check the address, and that the server is up") from None
        except FaucetError as error:
            if any(code in str(error) for code in _NO_TABLE):
                report.blame("table")
                raise
            report.blame("user")
            raise FaucetError(f"{error}; check `user` and `password`, and what the user is granted") from None
        report.blame("columns" if config.columns else "table")
        Table(config, definition, Policy())
        report.ok(f"{config.describe()} exists")
    with report.checking("fields", "table"):
        batches = planned.first_rows()
        table = Table(config, definition, Policy.for_sink(planned.opening().drift, config, ours=False))
        if additions := [statement for batch in batches for statement in table.additions(batch.schema)]:
            report.ok(f"a run will alter it: {'; '.join(dict.fromkeys(additions))}")
        elif batches:
            for batch in batches:
                table.encode(batch)
            report.ok("the first rows fit its columns")

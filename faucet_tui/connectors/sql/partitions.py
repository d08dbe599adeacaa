"""What a SQL source calls its partitions and its positions."""

from faucet_tui.connectors.sql.config import SqlSourceConfig
from faucet_tui.data.source import Position


def partitions_of(config: SqlSourceConfig) -> list[str]:
    count = config.shard.count if config.shard else 1
    return [f"shard-{shard}" for shard in range(count)] if count > 1 else ["query"]


def label_of(position: Position) -> str:
    return str(position["value"]) if "value" in position else f"row {position['rows']:,}"

"""What a SQL source calls its partitions and its positions."""

import re
from decimal import Decimal
from typing import Any

from faucet_tui.connectors.sql.config import SqlSourceConfig
from faucet_tui.connectors.sql.ordering import instant
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.source import Position


def partitions_of(config: SqlSourceConfig) -> list[str]:
    count = config.shard.count if config.shard else 1
    return [f"shard-{shard}" for shard in range(count)] if count > 1 else ["query"]


def label_of(position: Position) -> str:
    return str(position["value"]) if "value" in position else f"row {position['rows']:,}"


REWIND_HINT = "a value of the incremental column, or start"


def earlier_position(target: str, watermark: Position | None) -> Position | None:
    """The position of an incremental read that an operator names for a rewind."""
    if target == "start":
        return None
    saved = watermark.get("value") if watermark else None
    wanted, limit = _comparable(target), _comparable(str(saved))
    if watermark and saved is not None and type(wanted) is type(limit) and wanted <= limit:
        number = int if isinstance(wanted, Decimal) and wanted == wanted.to_integral_value() else float
        return {**watermark, "value": target if isinstance(saved, str) else number(wanted)}
    most = "" if saved is None else f", or a value up to {saved}"
    raise FaucetError(f"cannot rewind to {target!r}; write start{most}")


def _comparable(text: str) -> Any:
    return (
        Decimal(text)
        if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,3})?", text)
        else instant(text) or text
    )

"""Which connectors exist. A model is imported only when it is asked for."""

from functools import cache
from importlib.metadata import entry_points
from typing import Literal

from faucet_tui.core.resources import load
from faucet_tui.core.startup import unblock_imports
from faucet_tui.data.configs import ConnectorConfig

Role = Literal["source", "sink"]

_BOTH = ("csv", "duckdb", "jsonl", "kafka", "mysql", "parquet", "postgres", "s3", "sqlite")
_BUILT_IN: dict[Role, tuple[str, ...]] = {
    "source": (*_BOTH, "datagen", "rest"),
    "sink": (*_BOTH, "clickhouse", "http", "stdout"),
}
_PACKAGES = {"rest": "http", **dict.fromkeys(("duckdb", "mysql", "postgres", "sqlite"), "sql.dialects")}
"""For each type whose package has another name."""


def type_names(role: Role) -> list[str]:
    return sorted({*_BUILT_IN[role], *_installed(role)})


def config_model(role: Role, type_name: str) -> type[ConnectorConfig] | None:
    if type_name in _BUILT_IN[role]:
        package = _PACKAGES.get(type_name, type_name)
        reference = f"faucet_tui.connectors.{package}.config:{type_name.title()}{role.title()}Config"
    elif type_name in _installed(role):
        unblock_imports()
        reference = _installed(role)[type_name]
    else:
        return None
    model: type[ConnectorConfig] = load(reference)
    return model


@cache
def _installed(role: Role) -> dict[str, str]:
    return {entry.name: entry.value for entry in entry_points(group=f"faucet_tui.{role}s")}

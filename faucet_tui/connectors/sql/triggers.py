"""Reads from the text of triggers whether an overwrite would cost another table its rows."""

import re
from collections.abc import Collection, Sequence

from faucet_tui.connectors.sql.text import unquoted
from faucet_tui.core.errors import FaucetError

_NAME = r'(?:"(?:[^"]|"")+"|`(?:[^`]|``)+`|[\w$]+)'
_WRITE = re.compile(
    r"--[^\n]*|/\*.*?\*/|\b(?:((?:INSERT|REPLACE)\s+(?:OR\s+\w+\s+|IGNORE\s+)?INTO)"
    r"|DELETE\s+(?:\w+\s+)?FROM|UPDATE(?:\s+IGNORE)?|MERGE\s+INTO|TRUNCATE)"
    rf"\s+(?:TABLE\s+)?(?:ONLY\s+)?(?:{_NAME}\.)*({_NAME})",
    re.IGNORECASE | re.DOTALL,
)


def refuse_cascade(
    place: str, triggers: Sequence[tuple[str, bool, bool, str]], tables: Collection[str]
) -> None:
    """Refuses a trigger that deletes or changes rows of one of `tables` which no insert writes again.

    Each trigger is its name, whether it fires on DELETE, whether on INSERT, and its SQL.
    """
    refilled = {table for _, _, on_insert, sql in triggers if on_insert for table, _ in _writes(sql)}
    at_risk = {table.lower() for table in tables} - refilled
    for name, on_delete, _, sql in triggers:
        for table, only_adds in _writes(sql):
            if on_delete and not only_adds and table in at_risk:
                raise cascade_error(place, table, name)


def cascade_error(place: str, table: str, trigger: str) -> FaucetError:
    return FaucetError(
        f"overwriting {place} would delete or change rows of {table}, through the {trigger}; "
        "use upsert, or drop it"
    )


def _writes(sql: str) -> list[tuple[str, bool]]:
    found = _WRITE.findall(sql)
    return [(unquoted(name).lower(), bool(insert)) for insert, name in found if name]

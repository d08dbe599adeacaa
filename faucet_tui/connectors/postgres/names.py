"""The names that Postgres would not keep."""

from faucet_tui.connectors.sql.text import standard_fault

NAME_BYTES = 63
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")


def column_fault(name: str) -> str | None:
    if name in _SYSTEM_COLUMNS:
        return "is that of a system column"
    return standard_fault(name) or length_fault(name)


def length_fault(name: str) -> str | None:
    """Postgres cuts a long name without an error, so that two could become one."""
    size = len(name.encode(errors="replace"))
    return (
        f"has {size:,} bytes, and Postgres keeps only the first {NAME_BYTES}" if size > NAME_BYTES else None
    )

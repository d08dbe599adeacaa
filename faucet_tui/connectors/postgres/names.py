"""The names that Postgres would not keep."""

NAME_BYTES = 63


def length_fault(name: str) -> str | None:
    """Postgres cuts a long name without an error, so that two could become one."""
    size = len(name.encode(errors="replace"))
    return (
        f"has {size:,} bytes, and Postgres keeps only the first {NAME_BYTES}" if size > NAME_BYTES else None
    )

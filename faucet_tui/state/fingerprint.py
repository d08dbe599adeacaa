"""What a pipeline reads and where it writes, kept so that a change can be named."""

from collections.abc import Mapping

from faucet_tui.core.text import shorten

Fingerprint = Mapping[str, str]
"""Dotted key to value as text, such as `source.query`.

It holds no secret, no tuning key and no clock value. A key at its default is left out, so that a
release which adds a key changes no stored fingerprint.
"""


def changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    """A line for each key that differs."""
    return [
        f"{key}: {_shown(old.get(key), new.get(key))} → {_shown(new.get(key), old.get(key))}"
        for key in sorted({*old, *new})
        if old.get(key) != new.get(key)
    ]


def _shown(value: str | None, other: str | None) -> str:
    if value is None:
        return "(unset)"
    # A long query usually differs far from its start: show that part.
    same = next(
        (at for at, pair in enumerate(zip(value, other or "", strict=False)) if len(set(pair)) > 1), None
    )
    start = min(len(value), len(other or "")) if same is None else same
    return shorten(value if start < 60 else "…" + value[start - 20 :], 100)

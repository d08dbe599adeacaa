"""What a pool and its processes say to each other, beside tasks and reports."""

from dataclasses import dataclass


class Cancel:
    """To a process: drain the unit at hand."""


@dataclass(frozen=True, slots=True)
class Lease:
    """To a process: end yourself at this time on the monotonic clock, unless another lease comes first."""

    until: float | None


class Retire:
    """From a process: its unit left a thread hanging, which might still write. Do not reuse it."""


@dataclass(frozen=True, slots=True)
class Logged:
    """From a process: a log line, already free of secrets."""

    level: int
    message: str

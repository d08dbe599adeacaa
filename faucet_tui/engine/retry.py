"""Decides when to retry after a transient error (rule 4)."""

import logging
from dataclasses import dataclass
from random import Random

from faucet_tui.config.models.settings import Retry
from faucet_tui.core.errors import FatalError, RecordError, TransientError, explain

log = logging.getLogger(__name__)

RETRY_WINDOW = 60.0
"""Seconds that retries last in all, unless `resilience.retry` says otherwise."""

_DEFAULT = Retry.model_construct(max_ms=5_000)


@dataclass(frozen=True, slots=True)
class Failure:
    """Describes the failed attempts at one piece of work so far."""

    message: str
    record: str | None
    attempts: int
    first_at: float
    last_at: float
    retry_at: float | None
    """None if the failure is permanent."""
    fatal: bool
    is_new: bool
    """Whether its message differs from that of the attempt before."""
    of_record: bool = False
    """Whether a record was at fault, and not its whole batch."""

    def log_retry(self, what: str) -> None:
        level = logging.WARNING if self.is_new else logging.DEBUG
        log.log(level, "%s failed, and is being retried: %s", what, self.message)


class RetryPolicy:
    def __init__(self, retry: Retry | None, random: Random) -> None:
        self._retry = retry
        self._random = random

    def after(self, earlier: Failure | None, error: BaseException, now: float) -> Failure:
        """Counts one more failed attempt, and schedules the next if the error is transient."""
        attempts, first_at = (earlier.attempts + 1, earlier.first_at) if earlier else (1, now)
        retry_at = self._retry_at(attempts, first_at, now) if isinstance(error, TransientError) else None
        record = error.record if isinstance(error, RecordError) else None
        message, fatal = explain(error), isinstance(error, FatalError)
        is_new = earlier is None or earlier.message != message
        return Failure(
            message, record, attempts, first_at, now, retry_at, fatal, is_new, isinstance(error, RecordError)
        )

    def _retry_at(self, attempts: int, first_at: float, now: float) -> float | None:
        if self._retry:
            return now + self._wait(self._retry, attempts) if attempts < self._retry.max_attempts else None
        last_chance = first_at + RETRY_WINDOW
        return min(now + self._wait(_DEFAULT, attempts), last_chance) if now < last_chance else None

    def _wait(self, retry: Retry, attempts: int) -> float:
        growth = {"exponential": 2 ** min(attempts - 1, 30), "fixed": 1, "none": 0}[retry.backoff]
        seconds: float = min(retry.base_ms * growth, retry.max_ms) / 1000
        return seconds * self._random.uniform(0.5, 1) if retry.jitter else seconds

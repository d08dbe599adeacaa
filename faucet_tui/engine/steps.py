"""Calls that are made once each, in order, with retries: opening the ends, and publishing."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from faucet_tui.engine.jobs import Job, Result
from faucet_tui.engine.retry import RetryPolicy, Trouble


class Steps:
    def __init__(self, what: str, calls: Iterable[Callable[[], object]], retry: RetryPolicy) -> None:
        self._what = what
        self._calls = deque(calls)
        self._retry = retry
        self.running = False
        self.trouble: Trouble | None = None
        self.error: BaseException | None = None
        """What ended the steps early."""

    @property
    def done(self) -> bool:
        return not self._calls

    def jobs(self, now: float) -> Iterator[Job]:
        due = self.trouble is None or (self.trouble.retry_at is not None and self.trouble.retry_at <= now)
        if self._calls and due and not self.running:
            self.running = True
            yield Job(None, self._calls[0], self._returned)

    def _returned(self, result: Result, now: float) -> None:
        self.running = False
        if result.error is None:
            self._calls.popleft()
            self.trouble = None
            return
        self.trouble = self._retry.after(self.trouble, result.error, now)
        if self.trouble.retry_at is None:
            self.error = result.error
        else:
            self.trouble.log_retry(self._what)

"""Keeps an answer from a run fresh, without blocking the event loop."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from textual.widget import Widget

_Query = TypeVar("_Query")
_Answer = TypeVar("_Answer")


class Feed(Generic[_Query, _Answer]):
    """Fetches in a thread, one query at a time. It has no timer, so it costs nothing unless it is asked."""

    def __init__(
        self, owner: Widget, fetch: Callable[[_Query], _Answer], deliver: Callable[[_Query, _Answer], None]
    ) -> None:
        self._owner, self._fetch, self._deliver = owner, fetch, deliver
        self._wanted: _Query | None = None
        self._asked_at = 0.0
        self._busy = False

    def want(self, query: _Query, max_age_s: float) -> None:
        """Fetches the answer if the query is new, or if the last answer is older than `max_age_s`."""
        due = query != self._wanted or time.monotonic() - self._asked_at >= max_age_s
        self._wanted = query
        if due and not self._busy:
            self._busy = True
            self._owner.run_worker(self._catch_up())

    def forget(self) -> None:
        self._wanted = None

    async def _catch_up(self) -> None:
        query = None
        try:
            while self._wanted is not None and self._wanted != query:
                query, self._asked_at = self._wanted, time.monotonic()
                answer = await asyncio.to_thread(self._fetch, query)
                if self._owner.is_attached:
                    self._deliver(query, answer)
        finally:
            self._busy = False

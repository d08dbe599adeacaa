"""The read of one partition: its waits, its retries and its positions."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from faucet_tui.connectors.http.client import Client
from faucet_tui.connectors.http.replies import BusyError, backoff
from faucet_tui.connectors.rest.bookmark import Bookmark
from faucet_tui.connectors.rest.config import RestSourceConfig
from faucet_tui.connectors.rest.pages import Page, Pages
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.text import counted
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.source import NoData, Poll, Position, Reader

_MOST_THROTTLES = 10
_LONGEST_WAIT = 3600


class Walk(Reader):
    """It outlives `close`, to go on after a failure.

    A position holds no cursor or offset: by the next run the one may have expired and the other shifted,
    so that run starts again at the first page.
    """

    def __init__(
        self,
        config: RestSourceConfig,
        client: Client,
        partition: Mapping[str, Any],
        position: Position | None,
    ) -> None:
        self._config = config
        self._wire = client.wire
        self.position = position
        saved = (
            position.get("bookmark") if position and position.get("key") == config.bookmark_field else None
        )
        self._bookmark = Bookmark(config, saved)
        self._pages = Pages(config, client, partition, self._bookmark)
        self._polls: deque[Poll] = deque()
        self._rows = 0
        self._failures = self._throttles = 0
        self._not_before = 0.0
        self._excuse: str | None = None

    def poll(self) -> Poll | NoData:
        # A failure takes three polls. IDLE clears the engine's count of attempts, since `max_retries` rules
        # here. The error then puts the cause on show, where it stays while the third poll waits.
        if excuse := self._excuse:
            self._excuse = None
            raise TransientError(excuse)
        if not self._polls:
            if self._pages.ended:
                return NoData.END
            self._wire.pause(self._not_before - time.monotonic())
            try:
                page = self._pages.fetch()
            except TransientError as error:
                self._plan_retry(error)
                return NoData.IDLE
            self._failures = self._throttles = 0
            self._not_before = time.monotonic() + self._config.request_delay
            self._queue(page)
        poll = self._polls.popleft()
        self.position = poll.position
        return poll

    def _plan_retry(self, error: TransientError) -> None:
        asked = error.retry_after if isinstance(error, BusyError) else None
        if isinstance(error, BusyError) and error.status in (403, 429):
            self._throttles += 1
            tries, most, advice = self._throttles, _MOST_THROTTLES, "raise `request_delay`"
        else:
            self._failures += 1
            tries, most, advice = self._failures, self._config.max_retries, "check the address and the server"
        wait = backoff(self._config.retry_backoff, tries) if asked is None else asked
        cause = f"{error}; it asks for a wait of {format_duration(asked)}" if asked else str(error)
        if tries > most or wait > _LONGEST_WAIT:
            self._failures = self._throttles = 0
            raise FaucetError(f"{cause}; gave up after {counted(tries, 'attempt')}, so {advice}") from None
        self._not_before = time.monotonic() + wait
        self._excuse = cause

    def _queue(self, page: Page) -> None:
        whole = JsonBatch.from_records(page.records)
        size = self._config.batch_size or max(1, whole.rows * BATCH_BYTES // max(1, whole.nbytes))
        for start in range(0, max(1, whole.rows), size):
            batch = (
                whole if whole.rows <= size else JsonBatch.from_records(page.records[start : start + size])
            )
            self._rows += batch.rows
            if self._pages.complete and start + size >= whole.rows:
                self._bookmark.advance()
            self._polls.append(Poll(batch if batch.rows else None, self._place(), () if start else page.bad))

    def _place(self) -> Position:
        place = {"page": self._pages.count, "rows": self._rows}
        if self._bookmark.saved is None:
            return place
        return {**place, "key": self._config.bookmark_field, "bookmark": self._bookmark.saved}

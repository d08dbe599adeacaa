"""One partition's pages, as records that are new and records that are bad."""

import logging
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from faucet_tui.connectors.http.client import Client
from faucet_tui.connectors.http.replies import Reply
from faucet_tui.connectors.rest.bookmark import Bookmark
from faucet_tui.connectors.rest.calls import call_for
from faucet_tui.connectors.rest.config import RestSourceConfig
from faucet_tui.connectors.rest.paging import Pager
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.jsonpath import JsonPath
from faucet_tui.core.text import counted
from faucet_tui.data.batch import Record
from faucet_tui.data.source import BadRecord
from faucet_tui.data.values import json_text

log = logging.getLogger(__name__)


class NoRecordsError(FaucetError):
    """A reply has nothing at `records_path`, not even an empty list."""


class Page(NamedTuple):
    records: list[Record]
    bad: list[BadRecord]


class Pages:
    def __init__(
        self, config: RestSourceConfig, client: Client, partition: Mapping[str, Any], bookmark: Bookmark
    ) -> None:
        self._config = config
        self._client = client
        self._partition = partition
        self._bookmark = bookmark
        self._pager = Pager(config.pagination)
        self._usual_error: Any = None
        """What came beside the last records: some APIs say `"error": "OK"` on every page."""
        self.ended = False
        self.complete = False
        """Whether it ended because there is no more."""

    @property
    def count(self) -> int:
        return self._pager.pages

    def fetch(self) -> Page:
        """The next page. After an error, the same one is asked for again."""
        config, pager = self._config, self._pager
        assert pager.turn
        reply = self._client.follow(call_for(config, self._partition, self._bookmark, pager.turn))
        if not pager.pages and reply.status in config.tolerated_http_errors:
            log.warning("%s; that is tolerated, as no records", reply.summary)
            self.ended = True
            return Page([], [])
        if pager.ends_with(reply.status) or (not pager.pages and reply.status == 304):
            self.ended = self.complete = True
            return Page([], [])
        reply.require_success()
        body = reply.json()
        found = self._matches(reply, body)
        self._bookmark.note_page(body)
        page = self._sorted(found if pager.advance(reply, body, found) else [])
        self.ended = pager.turn is None or pager.pages == config.max_pages
        self.complete = pager.turn is None and not pager.doubt
        if self.ended and not self.complete:
            kept = ", and the bookmark stays where it was" if config.continues else ""
            why = pager.doubt or f"max_pages ends the read after {counted(pager.pages, 'page')}"
            log.warning("%s: %s%s", reply.origin, why, kept)
        return page

    def _matches(self, reply: Reply, body: Any) -> list[Any]:
        path = self._config.records_path
        if body is None:
            found = []
        elif path is None:
            found = body if isinstance(body, list) else [body]
        else:
            found = JsonPath(path).find(body)
        if reply.status == 202 and not any(found):  # The page is still being made.
            raise reply.busy()
        if found:
            self._usual_error = _error_in(body)
        elif path and body and not self._config.allow_missing_records_path:
            _require_empty_list(reply, body, path, self._usual_error)
        return found

    def _sorted(self, found: list[Any]) -> Page:
        page = Page([], [])
        for number, record in enumerate(found, start=1):
            try:
                if not isinstance(record, dict):
                    raise RecordError(self._why_no_record(record))
                if self._bookmark.admits(record):
                    page.records.append(record)
            except RecordError as error:
                place = f"page {self._pager.pages:,}, record {number:,}"
                page.bad.append(BadRecord(place, str(error), json_text(record)))
        return page

    def _why_no_record(self, value: Any) -> str:
        if isinstance(value, list) and (path := self._config.records_path):
            return f"it is a list, not a JSON object; for its items, set `records_path` to {path}[*]"
        return "it is not a JSON object; check `records_path`"


def _error_in(body: Any) -> Any:
    return (body.get("error") or body.get("errors")) if isinstance(body, dict) else None


def _require_empty_list(reply: Reply, body: Any, path: str, usual_error: Any) -> None:
    """Otherwise a slip in the path, or an error sent as 200, would pass for the end of the data."""
    holder = re.match(r"\$(\.[\w-]+|\['[^'\\]*'\]|\[\"[^\"\\]*\"\])*", path)
    if_empty = "set `allow_missing_records_path` if that is how an empty page looks"
    if holder and not JsonPath(holder[0]).find(body):
        raise NoRecordsError(
            f"{reply.origin} answered with nothing at {holder[0]}: {reply.excerpt}; "
            f"correct `records_path`, or {if_empty}"
        )
    if (error := _error_in(body)) and error != usual_error:
        raise FaucetError(
            f"{reply.origin} answered with an error and no records: {reply.excerpt}; retry, or {if_empty}"
        )

"""One partition's pages, as records that are new and records that are bad."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from faucet_tui.connectors.http.client import Client
from faucet_tui.connectors.http.replies import Reply
from faucet_tui.connectors.rest.bookmark import Bookmark
from faucet_tui.connectors.rest.calls import call_for
from faucet_tui.connectors.rest.config import RestSourceConfig
from faucet_tui.connectors.rest.paging import Pager
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.jsonpath import DeadEnd, JsonPath
from faucet_tui.core.text import counted
from faucet_tui.data.batch import Record
from faucet_tui.data.source import BadRecord
from faucet_tui.data.values import json_text

log = logging.getLogger(__name__)


class NoRecordsError(FaucetError):
    """A reply has no list at `records_path`, not even an empty one."""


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
        path = JsonPath(self._config.records_path or ("$[*]" if isinstance(body, list) else "$"))
        found = body if isinstance(body, list) and not self._config.records_path else path.find(body)
        if path.is_single and found == [None]:  # A null in the records' place is not a record.
            found = []
        if reply.status == 202 and not any(found):  # The page is still being made.
            raise reply.busy()
        if found:
            self._usual_error = _error_in(body)
        elif not reply.is_empty and not self._config.allow_missing_records_path:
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


def _require_empty_list(reply: Reply, body: Any, path: JsonPath, usual_error: Any) -> None:
    """Otherwise a slip in the path, or an error sent as 200, would pass for the end of the data."""
    if_empty = "set `allow_missing_records_path` if that is how an empty page looks"
    if end := DeadEnd(path.text, [None]) if path.find(body) else path.dead_end(body):
        what = "nothing" if not end.found else "null" if end.found[0] is None else "a single value"
        raise NoRecordsError(
            f"{reply.origin} answered with {what} at {end.path}: {reply.excerpt}; "
            f"retry, correct `records_path`, or {if_empty}"
        )
    if (error := _error_in(body)) and error != usual_error:
        raise FaucetError(
            f"{reply.origin} answered with an error and no records: {reply.excerpt}; retry, or {if_empty}"
        )

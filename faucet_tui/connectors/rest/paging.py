"""Which page comes next, and when there is none."""

import logging
from hashlib import sha256
from typing import Any

from faucet_tui.connectors.http.client import link_from
from faucet_tui.connectors.http.replies import Reply
from faucet_tui.connectors.rest import paging_config as styles
from faucet_tui.connectors.rest.calls import Turn
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.jsonpath import JsonPath
from faucet_tui.data.values import cell_text, json_text

log = logging.getLogger(__name__)


class Pager:
    def __init__(self, style: styles.Pagination) -> None:
        self._style = style
        self.pages = 0
        self._records = 0
        self.total: int | None = None
        self._last_page = b""
        self._longest = 0
        self._was_short = False
        self._followed: set[bytes] = set()
        self.turn: Turn | None = self._counted_turn()
        """None after the last page."""

    def advance(self, reply: Reply, body: Any, records: list[Any]) -> bool:
        """Go past this page. False if it is only the page before it again."""
        style = self._style
        if isinstance(style, styles.PageNumber | styles.Offset):
            return self._advance_counting(body, records)
        self.turn = self._led_turn(reply, body)
        self.pages += 1
        return True

    def ends_with(self, status: int) -> bool:
        """Whether that is how the API says that the short page before was its last."""
        return self._was_short and self.total is None and status in (400, 404, 416)

    def _advance_counting(self, body: Any, records: list[Any]) -> bool:
        # Some APIs answer with their last page, or their first, whatever is asked for.
        digest = sha256(json_text(records).encode()).digest()
        repeated = bool(records) and digest == self._last_page
        if isinstance(self._style, styles.Offset) and self._style.total_path:
            total = cell_text(next(iter(JsonPath(self._style.total_path).find(body)), None))
            self.total = int(total) if total.isdecimal() and len(total) < 19 else None
        if repeated and self.total is not None:
            raise FaucetError(
                f"page {self.pages + 1} repeats the one before it, {self._records:,} records into "
                f"{self.total:,}; check `offset_param`"
            )
        if repeated:
            log.warning("page %s repeats the one before it, so the read ends there", self.pages + 1)
        self._last_page = digest
        self.pages += 1
        self._records += len(records)
        if isinstance(self._style, styles.Offset):
            # Against earlier pages, if there were any, as the server may have a lower limit of its own.
            self._was_short = len(records) < (self._longest or self._style.limit)
            self._longest = max(self._longest, len(records))
        # A short page is no end: the server may give fewer than `limit` each time.
        ended = repeated or not records or (self.total is not None and self._records >= self.total)
        self.turn = None if ended else self._counted_turn()
        return not repeated

    def _counted_turn(self) -> Turn:
        match self._style:
            case styles.PageNumber() as style:
                params = {style.param_name: str(style.start_page + self.pages)}
                if style.page_size and style.page_size_param:
                    params[style.page_size_param] = str(style.page_size)
                return Turn(params)
            case styles.Offset() as style:
                return Turn({style.offset_param: str(self._records), style.limit_param: str(style.limit)})
        return Turn()

    def _led_turn(self, reply: Reply, body: Any) -> Turn | None:
        lead, turn = None, None
        match self._style:
            case styles.Cursor() as cursor if (
                lead := _lead(cursor.next_token_path, reply, body)
            ) is not None:
                turn = Turn({cursor.param_name: cell_text(lead)})
            case styles.CursorInBody() as inner if (
                lead := _lead(inner.next_token_path, reply, body)
            ) is not None:
                turn = Turn(body={inner.body_cursor_field: lead})
            case styles.NextLinkInBody() as link if (
                lead := _lead(link.next_link_path, reply, body)
            ) is not None:
                turn = Turn(link=link_from(reply, cell_text(lead)))
            case styles.LinkHeader() if lead := _next_link(reply):
                turn = Turn(link=link_from(reply, lead))
        digest = sha256(cell_text(turn and (str(turn.link) if turn.link else lead)).encode()).digest()
        if turn and digest in self._followed:
            log.warning("page %s leads to one that was read, so the read ends there", self.pages + 1)
            return None
        self._followed.add(digest)
        return turn


def _lead(path: str, reply: Reply, body: Any) -> Any:
    """The token or the link at `path`, or None at the end."""
    found = next(iter(JsonPath(path).find(body)), None)
    if isinstance(found, dict | list):
        raise FaucetError(
            f"{reply.origin} answered with a list or an object at {path}; in `pagination`, give the path "
            "of the token or the link itself"
        )
    return None if found is False or found == "" else found


def _next_link(reply: Reply) -> str | None:
    links = reply.response.links.values()
    return next((link["url"] for link in links if "next" in link.get("rel", "").lower().split()), None)

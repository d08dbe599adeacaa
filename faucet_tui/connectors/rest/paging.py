"""Which page comes next, and when there is none."""

import logging
from hashlib import sha256
from typing import Any

from faucet_tui.connectors.http.client import link_from
from faucet_tui.connectors.http.replies import Reply
from faucet_tui.connectors.rest import paging_config as styles
from faucet_tui.connectors.rest.calls import Turn
from faucet_tui.connectors.rest.links import next_link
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
        self.doubt: str | None = None
        """Why there may be records past the last page."""

    def advance(self, reply: Reply, body: Any, records: list[Any]) -> bool:
        """Go past this page. False if it is only the page before it again."""
        digest = sha256(json_text(records).encode()).digest()
        repeated = bool(records) and digest == self._last_page
        if isinstance(self._style, styles.PageNumber | styles.Offset):
            self._advance_counting(body, records, repeated)
        else:
            self._advance_led(reply, body, records)
            repeated = repeated and self.doubt is not None
        self._last_page = digest
        return not repeated

    def ends_with(self, status: int) -> bool:
        """Whether that is how the API says that the short page before was its last."""
        return self._was_short and self.total is None and status in (400, 404, 416)

    def _advance_counting(self, body: Any, records: list[Any], repeated: bool) -> None:
        """Some APIs answer with their last page, or their first, whatever is asked for."""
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
        self.pages += 1
        self._records += len(records)
        if isinstance(self._style, styles.Offset):
            # Against earlier pages, if there were any, as the server may have a lower limit of its own.
            self._was_short = len(records) < (self._longest or self._style.limit)
            self._longest = max(self._longest, len(records))
        # A short page is no end: the server may give fewer than `limit` each time.
        ended = repeated or not records or (self.total is not None and self._records >= self.total)
        self.turn = None if ended else self._counted_turn()
        if ended and self.total is not None and self._records < self.total:
            self.doubt = f"the pages end after {self._records:,} of {self.total:,} records"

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

    def _advance_led(self, reply: Reply, body: Any, records: list[Any]) -> None:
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
            case styles.LinkHeader() if lead := next_link(reply.response.headers.get("link", "")):
                turn = Turn(link=link_from(reply, lead))
        digest = sha256(cell_text(turn and (str(turn.link) if turn.link else lead)).encode()).digest()
        self.pages += 1
        self.turn = None if digest in self._followed else turn
        self._followed.add(digest)
        # An empty page that gives its own token back is how some APIs end.
        if turn and not self.turn and records:
            self.doubt = f"page {self.pages:,} leads to one that was read, so the read ends there"


def _lead(path: str, reply: Reply, body: Any) -> Any:
    """The token or the link at `path`, or None at the end."""
    found = next(iter(JsonPath(path).find(body)), None)
    if isinstance(found, dict | list):
        raise FaucetError(
            f"{reply.origin} answered with a list or an object at {path}; in `pagination`, give the path "
            "of the token or the link itself"
        )
    return None if found is False or found == "" else found

"""What a server answered, and what kind of failure that is."""

import codecs
import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from faucet_tui.connectors.http.fields import address_of
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable, shorten
from faucet_tui.data.values import DECODER, UNREADABLE, why_unreadable

_LONGEST_BACKOFF = 60


class BusyError(TransientError):
    """A status that may pass."""

    def __init__(self, message: str, status: int, retry_after: float | None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class StatusError(FaucetError):
    """A status that will not pass."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Reply:
    response: httpx.Response
    body: bytes

    @property
    def status(self) -> int:
        return self.response.status_code

    @property
    def origin(self) -> str:
        return describe(self.response.request)

    @property
    def excerpt(self) -> str:
        # Scrubbed before it is cut, or half a secret could be left.
        text = scrub(self.body[:65_536].decode(errors="replace"))
        return printable(shorten(" ".join(text.split()), 200))

    @property
    def summary(self) -> str:
        answer = f"{self.origin} answered {self.status} {httpx.codes.get_reason_phrase(self.status)}".strip()
        return f"{answer}: {self.excerpt}" if self.excerpt else answer

    @property
    def may_pass(self) -> bool:
        if self.status in (403, 413):  # Limits on the rate are sent as these too.
            return "retry-after" in self.response.headers
        return self.status in (408, 425, 429) or (self.status >= 500 and self.status not in (501, 505))

    def busy(self) -> BusyError:
        return BusyError(self.summary, self.status, _seconds(self.response.headers.get("retry-after", "")))

    @property
    def is_empty(self) -> bool:
        return not self._text()

    def _text(self) -> bytes:
        return self.body.removeprefix(codecs.BOM_UTF8).strip()

    def json(self) -> Any:
        """None for an empty body."""
        if not (text := self._text()):
            return None
        try:
            return DECODER.decode(text)
        except UNREADABLE as error:
            raise FaucetError(
                f"{self.origin} did not answer with JSON in UTF-8 ({why_unreadable(error)}): {self.excerpt}; "
                "check that this is the API's address"
            ) from None

    def require_success(self, advice: str = "") -> None:
        if self.response.is_success:
            return
        if self.may_pass:
            raise self.busy()
        raise StatusError(f"{self.summary}; {advice or self._advice}", self.status)

    @property
    def _advice(self) -> str:
        if self.status in (401, 403):
            return "check `auth`, and what those credentials may do"
        if self.response.has_redirect_location:
            target = printable(self.response.headers.get("location", "").partition("?")[0])
            return f"a redirect is not followed here, so give the final address {target}".strip()
        return "check the address, the method and the parameters"


def describe(request: httpx.Request) -> str:
    return printable(f"{request.method} {address_of(str(request.url))}")


def backoff(first: float, failures: int) -> float:
    """Seconds to wait after that many failures in a row."""
    return min(first * 2.0 ** (failures - 1) * random.uniform(0.5, 1.5), _LONGEST_BACKOFF)


def _seconds(retry_after: str) -> float | None:
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        when = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())

"""Sorts S3's failures, which Arrow reports only as text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from faucet_tui.core.errors import FaucetError, TransientError

_REPORT = re.compile(r"AWS Error (\w+)(?: \(HTTP status (-?\d+)\))? during \w+ operation: (.*)", re.DOTALL)

_PASSING = {
    "INTERNAL_FAILURE",
    "NETWORK_CONNECTION",
    "REQUEST_TIMEOUT",
    "SERVICE_UNAVAILABLE",
    "SLOW_DOWN",
    "THROTTLING",
}
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_ADVICE = {
    "ACCESS_DENIED": f"{_CREDENTIALS}, and that the bucket's policy allows this",
    "INVALID_ACCESS_KEY_ID": _CREDENTIALS,
    "SIGNATURE_DOES_NOT_MATCH": _CREDENTIALS,
    "NETWORK_CONNECTION": "check the network, `endpoint_url` and `region`",
    "NO_SUCH_BUCKET": "check `bucket`, or create it",
    "NO_SUCH_KEY": "it was removed during the run, so run again",
}


class DeniedError(FaucetError):
    """The credentials do not allow this request, though they may allow others."""


@contextmanager
def explained(doing: str, url: str) -> Iterator[None]:
    """Turns a failed request into words. Any other error, such as a damaged file's, passes through."""
    try:
        yield
    except OSError as error:
        if not (report := _REPORT.search(str(error))):
            raise
        code, status, said = report[1], int(report[2] or 0), " ".join(report[3].split())
        cause = f"HTTP status {status}" if status else code.lower().replace("_", " ")
        if not said.startswith("No response body"):
            cause += f" ({said.rstrip('.')})"
        advice = "check `region`" if status == 301 else _ADVICE.get(code)
        message = "; ".join(filter(None, (f"cannot {doing} {url}: {cause}", advice)))
        if code in _PASSING or status >= 500 or status in (408, 429):
            raise TransientError(message) from None
        raise (DeniedError if code == "ACCESS_DENIED" or status == 403 else FaucetError)(message) from None

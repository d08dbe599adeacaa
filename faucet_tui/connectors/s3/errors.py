"""Sorts S3's failures, which Arrow reports only as text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from faucet_tui.core.errors import FaucetError, TransientError

_REPORT = re.compile(
    r"AWS Error (?P<kind>\w+|\[code \d+\])(?: \(HTTP status (?P<status>-?\d+)\))? during \w+ operation: "
    r"(?:Unable to parse ExceptionName: (?P<name>\S+) Message:)?(?P<said>.*)",
    re.DOTALL,
)
_UNTRUSTED = "curlCode: 60,"
_ARCHIVED = "[code 136]"
"""InvalidObjectState, for which Arrow has no name."""

# Arrow's names for the errors that it knows, and S3's own for the rest.
_PASSING = {
    "INTERNAL_FAILURE",
    "NETWORK_CONNECTION",
    "REQUEST_TIMEOUT",
    "REQUEST_TIME_TOO_SKEWED",
    "SERVICE_UNAVAILABLE",
    "SLOW_DOWN",
    "THROTTLING",
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "KMS.ThrottlingException",
    "OperationAborted",
}
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_ADVICE = {
    "ACCESS_DENIED": f"{_CREDENTIALS}, and that the bucket's policy allows this",
    "INVALID_ACCESS_KEY_ID": _CREDENTIALS,
    "SIGNATURE_DOES_NOT_MATCH": _CREDENTIALS,
    "NETWORK_CONNECTION": "check the network, `endpoint_url` and `region`",
    "NO_SUCH_BUCKET": "check `bucket`, or create it",
    "NO_SUCH_KEY": "it was removed during the run, so run again",
    "REQUEST_TIME_TOO_SKEWED": "check this machine's clock",
    "AuthorizationHeaderMalformed": "check `region`",
    "ExpiredToken": "renew the credentials, and run again",
    _ARCHIVED: "if it is archived, restore it first",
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
        raise _failure(f"cannot {doing} {url}", report) from None


def _failure(cannot: str, report: re.Match[str]) -> FaucetError:
    code, status = report["name"] or report["kind"], int(report["status"] or 0)
    said = " ".join(report["said"].split()).rstrip(".")
    if _UNTRUSTED in said:
        return FaucetError(f"{cannot}: its certificate is not trusted ({said}); check `endpoint_url`")
    cause = code.lower().replace("_", " ")
    if status:
        cause = "a damaged reply" if status < 0 else f"HTTP status {status} {report['name'] or ''}".strip()
    if said and not said.startswith("No response body"):
        cause += f" ({said})"
    advice = "check `region`" if status in (301, 307) else _ADVICE.get(code)
    message = "; ".join(filter(None, (f"{cannot}: {cause}", advice)))
    if code in _PASSING or status < 0 or status in (408, 429) or (status >= 500 and status != 501):
        return TransientError(message)
    return (DeniedError if code == "ACCESS_DENIED" or status == 403 else FaucetError)(message)

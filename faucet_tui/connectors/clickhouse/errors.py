"""What ClickHouse's failures mean."""

import re
import ssl

from clickhouse_connect.driver.exceptions import Error, OperationalError

from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.core.text import printable, shorten

_CONSTRAINT = 469
# ClickHouse has hundreds of ways to be busy, so it is the lasting errors that are listed.
_LASTING = {
    *(6, 26, 27, 38, 41, 72, 117, 376, 467, 675, 676),  # a value that cannot be read
    *(43, 53, 69, 70, 131, 153, 190, 321, 349, 395, 407, _CONSTRAINT, 691),  # a value that does not fit
    *(8, 10, 16, 20, 44, 46, 47, 50, 60, 81),  # no such column, function, type, table or database
    *(1, 36, 48, 55, 62, 73, 89, 115, 344, 452, 472),  # a request or a setting
    *(164, 192, 193, 194, 195, 291, 392, 497, 511, 516, 720, 774),  # who may do what
}
_NO_TABLE = (60, 81)
_TOO_WIDE = "Too many partitions for single INSERT"
"""It has the code of "too many parts", which does pass."""

_PASSING_STATUS = re.compile(r"HTTP status (408|5[0-9][0-9])")
_CODE = re.compile(r"Code: ([0-9]{1,9})\. DB::Exception: ")
_TRAILER = re.compile(r"\s*\((version|for url) .*", re.DOTALL)


def require_silence(reply: object) -> None:
    """An insert that was stored is answered with no text, which the driver gives as a summary or ""."""
    if reply != "" and isinstance(reply, str | int | list):
        code = _CODE.search(str(reply))
        raise OperationalError(f"an insert was answered with: {reply}", code=int(code[1]) if code else None)


def failure(url: str, error: Error) -> FaucetError:
    place = f"clickhouse {url}"
    if error.code is None and (cause := _network_cause(error)):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return FaucetError(f"{place}: {cause}; to trust a private authority, set SSL_CERT_FILE")
        return TransientError(f"{place}: {cause.strerror or cause}")
    return _kind(error)(f"{place}: {_words(error)}")


def _network_cause(error: BaseException) -> OSError | None:
    """A failure to connect comes wrapped several times over, and the innermost says it best."""
    while not isinstance(error, OSError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return error if isinstance(error, OSError) else None


def _kind(error: Error) -> type[FaucetError]:
    text = str(error)
    if error.code is None:
        return (
            TransientError
            if isinstance(error, OperationalError) or _PASSING_STATUS.search(text)
            else FaucetError
        )
    # When a view refuses, the table has the rows already, and a search for the record would repeat them.
    if error.code == _CONSTRAINT and "while pushing to view" not in text:
        return RecordError
    return FaucetError if error.code in _LASTING or _TOO_WIDE in text else TransientError


def _words(error: Error) -> str:
    said = _TRAILER.sub("", _CODE.split(str(error), maxsplit=1)[-1])
    code = "" if error.code is None else f" (code {error.code})"
    advice = "; create it, as this sink never does" if error.code in _NO_TABLE else ""
    return printable(shorten(" ".join(secrets.scrub(said).split()), 500)) + code + advice

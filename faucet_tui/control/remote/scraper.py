"""Scrapes one process's metrics over time, and works out its rates."""

import asyncio
import os
import ssl
from collections import deque

import httpx
from msgspec.structs import replace

from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.remote.metrics import Scrape
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.sizes import format_size

TIMEOUT_S = 5.0
MOST_BYTES = 16 << 20

_ADVICE = {
    401: "; give a user and password in the URL",
    403: "; check the user and password in the URL",
    404: "; check the path",
}

_SPAN_S = 5.0
"""Sinks write in bursts, so a rate over one second would jump about."""

_Counts = dict[str | tuple[str, str], int]


class Endpoint:
    def __init__(self, address: str) -> None:
        """Takes a URL or `host:port`. `name` is the only form of it that may be shown."""
        url = _url(address.strip())
        self._url = url.copy_with(path="/metrics") if url.path == "/" else url
        self.name = url.netloc.decode() + ("" if self._url.path == "/metrics" else url.path)
        self._trust = ssl.create_default_context() if url.scheme == "https" else False

    async def fetch(self) -> bytes:
        # Like Prometheus, it goes straight to its target, whatever proxy the environment names.
        client = httpx.AsyncClient(trust_env=False, verify=self._trust, timeout=None)
        headers = {"Accept": "text/plain", "Accept-Encoding": "identity"}
        try:
            async with (
                asyncio.timeout(TIMEOUT_S),
                client,
                client.stream("GET", self._url, headers=headers) as response,
            ):
                return await _body(response)
        except TimeoutError:
            raise FaucetError(f"no answer within {format_duration(TIMEOUT_S)}") from None
        except httpx.HTTPError as error:
            raise FaucetError(_cause(error)) from error


def _url(address: str) -> httpx.URL:
    # No message quotes the address: in one that cannot be parsed, a password cannot be found to hide it.
    unusable = FaucetError("that is not an address; give one such as localhost:9090 or https://host/metrics")
    try:
        url = httpx.URL(address if "://" in address else f"http://{address}")
        host = url.host
    except (httpx.InvalidURL, ValueError):
        raise unusable from None
    if b"@" in url.raw_path or "@" in url.fragment:
        raise FaucetError("that address has an @ after its host; in a password, write / ? # as %2F %3F %23")
    if url.scheme not in ("http", "https") or not host or host.isdigit() or not 0 < (url.port or 80) < 65536:
        raise unusable
    return url


async def _body(response: httpx.Response) -> bytes:
    status = response.status_code
    if response.is_redirect:
        raise FaucetError(f"it redirects (HTTP {status}), which is not followed; give the final address")
    if status != 200:
        raise FaucetError(f"it answers HTTP {status}{_ADVICE.get(status, '')}")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MOST_BYTES:
            raise FaucetError(f"its answer is larger than the limit of {format_size(MOST_BYTES)}")
    return bytes(body)


def _cause(error: BaseException) -> str:
    """Finds the root cause of an error, as httpx says only that every attempt failed."""
    if isinstance(error, httpx.RemoteProtocolError):
        return "its answer was cut short, or is not HTTP"
    while not (isinstance(error, OSError) and error.errno):
        inner = error.exceptions[0] if isinstance(error, ExceptionGroup) else None
        if (inner := inner or error.__cause__ or error.__context__) is None:
            break
        error = inner
    return os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else explain(error)


class ScrapeHistory:
    """Derives rates from one process's scrapes, and keeps the last when it stops answering. No I/O."""

    def __init__(self) -> None:
        self.reading: Scrape | None = None
        """The latest scrape that succeeded."""
        self.cause: str | None = None
        """Why there is no newer one."""
        self._marks: deque[tuple[float, _Counts]] = deque()

    def saw(self, reading: Scrape, at: float) -> None:
        """Adds a scrape, and fills in its rates. `at` is on a monotonic clock."""
        counts, progress = _counts(reading.run), reading.run.progress
        if self._marks and self._restarted(reading.run, counts):
            self._marks.clear()
        while len(self._marks) > 1 and self._marks[1][0] <= at - _SPAN_S:
            self._marks.popleft()
        if self._marks and progress.live:
            since, before = self._marks[0]
            rates = {
                key: (count - before[key]) / (at - since)
                for key, count in counts.items()
                if key in before and count >= before[key]
            }
            progress.read_rate, progress.write_rate = rates.get("read"), rates.get("written")
            for partition in progress.partitions:
                partition.rate = rates.get((partition.row, partition.id))
        self._marks.append((at, counts))
        self.reading, self.cause = reading, None

    def lost(self, cause: str) -> None:
        """Notes that a scrape has failed."""
        self.cause = cause
        # What answers next may be another process, whose counters have already passed these.
        self._marks.clear()
        if self.reading:
            self.reading = replace(self.reading, run=replace(self.reading.run, responding=False))

    def _restarted(self, run: RunSnapshot, counts: _Counts) -> bool:
        last = self._marks[-1][1]
        another = self.reading is not None and self.reading.run.id != run.id
        return another or counts["read"] < last["read"] or counts["written"] < last["written"]


def _counts(run: RunSnapshot) -> _Counts:
    progress = run.progress
    counts: _Counts = {"read": progress.rows_read, "written": progress.rows_written}
    for partition in progress.partitions:
        if partition.rows_written is not None:
            counts[partition.row, partition.id] = partition.rows_written
    return counts

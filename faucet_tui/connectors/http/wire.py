"""One request and its reply, bounded in time and size, and open to interruption."""

import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from typing import Any
from weakref import WeakSet

import httpx

from faucet_tui.connectors.http.replies import Reply, describe
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.sizes import MIB, format_size

MOST_REPLY_BYTES = 64 * MIB


class Wire:
    """Any number of threads may use it. It follows no redirect and sends no cookie."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._client = httpx.Client(
            timeout=timeout, verify=_trusted(), limits=httpx.Limits(max_connections=None)
        )
        self._sockets: WeakSet[socket.socket] = WeakSet()
        self._lock = threading.Lock()
        self._interrupted = threading.Event()

    def exchange(self, request: httpx.Request, *, needs_body: bool = True) -> Reply:
        """A body that cannot be had counts as empty, unless it is needed and the status is a success."""
        self.pause(0)
        request.headers["Accept-Encoding"] = "gzip"
        request.headers.setdefault("Accept", "application/json, */*;q=0.5")
        request.headers.setdefault("User-Agent", "faucet-tui")
        request.extensions["trace"] = self._note_socket
        deadline = time.monotonic() + self._timeout
        try:
            with _released(self._client.send(request, stream=True)) as response:
                try:
                    return Reply(response, _body(response, deadline))
                except (httpx.RequestError, zlib.error, FaucetError):
                    if needs_body and response.is_success:
                        raise
                    return Reply(response, b"")
        except httpx.TimeoutException:
            within = format_duration(self._timeout)
            raise TransientError(f"{describe(request)} took longer than its `timeout` of {within}") from None
        except (httpx.UnsupportedProtocol, httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError) as error:
            raise FaucetError(f"{describe(request)} cannot be sent: {error}") from None
        except (httpx.RequestError, zlib.error) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise FaucetError(
                    f"{describe(request)} failed: {error}; to trust a private authority, set SSL_CERT_FILE"
                ) from None
            raise TransientError(f"{describe(request)} failed: {error or type(error).__name__}") from None

    def pause(self, seconds: float) -> None:
        if self._interrupted.wait(max(0, min(seconds, threading.TIMEOUT_MAX))):
            raise TransientError("the request was interrupted")

    def interrupt(self) -> None:
        """Every pause and exchange fails, until `resume`."""
        self._interrupted.set()
        with self._lock:
            for one in self._sockets:
                # Closing a socket would not wake the thread that is reading it.
                with suppress(OSError):
                    socket.socket.shutdown(one, socket.SHUT_RDWR)

    def resume(self) -> None:
        self._interrupted.clear()

    def close(self) -> None:
        self._client.close()

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._sockets.add(details["return_value"].get_extra_info("socket"))
            if self._interrupted.is_set():
                self.interrupt()


@cache
def _trusted() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@contextmanager
def _released(response: httpx.Response) -> Iterator[httpx.Response]:
    try:
        yield response
    finally:
        response.close()
        # Its own stream refers back to it, which would keep the request's body until a garbage collection.
        response.stream = httpx.ByteStream(b"")


def _body(response: httpx.Response, deadline: float) -> bytes:
    compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    _require_room(response, int(response.headers.get("content-length", "0")))
    body = BytesIO()
    for chunk in _inflated(response.iter_raw()) if compressed else response.iter_raw():
        _require_room(response, max(body.tell() + len(chunk), response.num_bytes_downloaded))
        body.write(chunk)
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    return body.getvalue()


def _require_room(response: httpx.Response, size: int) -> None:
    if size > MOST_REPLY_BYTES:
        raise FaucetError(
            f"{describe(response.request)} answered with more than {format_size(MOST_REPLY_BYTES)}; "
            "ask for smaller pages"
        )


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx would inflate a chunk whole, to a thousand times its size, before it could be measured."""
    member = None
    for chunk in chunks:
        while chunk:
            if member is None or member.eof:
                member = zlib.decompressobj(zlib.MAX_WBITS | 32)
            yield member.decompress(chunk, MIB)
            chunk = member.unused_data if member.eof else member.unconsumed_tail
    if member and not member.eof:
        raise zlib.error("its compressed reply is cut short")

"""One request and its reply, bounded in time and size, and open to interruption."""

import socket
import ssl
import threading
import time
import zlib
from contextlib import closing, suppress
from functools import cache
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

    def exchange(self, request: httpx.Request) -> Reply:
        self.pause(0)
        request.headers["Accept-Encoding"] = "gzip"
        request.headers.setdefault("Accept", "application/json, */*;q=0.5")
        request.headers.setdefault("User-Agent", "faucet-tui")
        request.extensions["trace"] = self._note_socket
        deadline = time.monotonic() + self._timeout
        try:
            with closing(self._client.send(request, stream=True)) as response:
                return Reply(response, _body(response, deadline))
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


def _body(response: httpx.Response, deadline: float) -> bytes:
    """httpx would inflate a chunk whole, to a thousand times its size, before it could be measured."""
    compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None
    body = bytearray()
    for chunk in response.iter_raw():
        body += inflater.decompress(chunk, MOST_REPLY_BYTES + 1 - len(body)) if inflater else chunk
        if max(len(body), response.num_bytes_downloaded) > MOST_REPLY_BYTES:
            raise FaucetError(
                f"{describe(response.request)} answered with more than {format_size(MOST_REPLY_BYTES)}; "
                "ask for smaller pages"
            )
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    if inflater and response.num_bytes_downloaded and (not inflater.eof or inflater.unused_data):
        raise zlib.error("its compressed reply is damaged")
    return bytes(body)

"""Requests to one API, whose credentials go nowhere else."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import httpx

from faucet_tui.connectors.http.auth_config import Caller
from faucet_tui.connectors.http.credentials import Credentials
from faucet_tui.connectors.http.fields import address_of, checked_url
from faucet_tui.connectors.http.replies import Reply
from faucet_tui.connectors.http.wire import Wire
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import printable

_MOST_REDIRECTS = 10


@dataclass(frozen=True, slots=True)
class Call:
    method: str
    url: httpx.URL
    body: bytes | None = None
    """JSON."""
    headers: Mapping[str, str] = field(default_factory=dict)
    needs_body: bool = True
    """False where the reply's status says all."""


class Client:
    def __init__(self, config: Caller, home: str) -> None:
        self._home = parse_url(home)
        self._headers = config.headers
        self.wire = Wire(config.timeout)
        self.credentials = Credentials(config.auth, self.wire)

    def send(self, call: Call) -> Reply:
        """The reply, whatever its status. A fetched token that is refused is renewed, once."""
        if _origin(call.url) != _origin(self._home):
            return self._send_elsewhere(call)
        proof = self.credentials.headers()
        reply = self._send_home(call, proof)
        if reply.status == 401 and self.credentials.discard(proof):
            return self._send_home(call, self.credentials.headers())
        return reply

    def follow(self, call: Call) -> Reply:
        """As `send`, through redirects."""
        for _ in range(_MOST_REDIRECTS + 1):
            reply = self.send(call)
            if not reply.response.has_redirect_location:
                return reply
            call = replace(call, url=link_from(reply, reply.response.headers["location"]))
            if reply.status == 303 or (reply.status in (301, 302) and call.method == "POST"):
                call = replace(call, method="GET", body=None)
        raise FaucetError(f"{reply.origin} redirects more than {_MOST_REDIRECTS} times; check the address")

    def _send_home(self, call: Call, proof: Mapping[str, str]) -> Reply:
        headers = httpx.Headers({"Content-Type": "application/json"} if call.body else {})
        for more in (self._headers, call.headers, proof):
            headers.update(more)
        url = call.url.copy_with(userinfo=self._home.userinfo)
        for name, value in self.credentials.params.items():
            if url.params.get(name) != value:
                url = url.copy_set_param(name, value)
        request = httpx.Request(call.method, url, headers=headers, content=call.body)
        return self.wire.exchange(request, needs_body=call.needs_body)

    def _send_elsewhere(self, call: Call) -> Reply:
        """With nothing from the config: any header, and the body, may hold a credential."""
        url = call.url.copy_with(userinfo=b"")
        elsewhere = f"{url.scheme}://{url.netloc.decode()}"
        advice = f"if {elsewhere} is to be trusted, make it the `base_url`"
        if call.body:
            raise FaucetError(f"the API leads to another address, which is not sent `body`; {advice}")
        for name in self.credentials.params:
            if name in url.params:
                url = url.copy_remove_param(name)
        reply = self.wire.exchange(httpx.Request(call.method, url))
        if reply.status in (401, 403):
            reply.require_success(f"credentials never follow a link or a redirect elsewhere; {advice}")
        return reply


def parse_url(text: str) -> httpx.URL:
    try:
        return httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise FaucetError(f"{printable(address_of(text))} is not a usable address: {error}") from None


def link_from(reply: Reply, link: str) -> httpx.URL:
    """`link`, which may be relative, as a whole URL."""
    try:
        url = reply.response.url.join(link)
        checked_url(str(url))
    except (httpx.InvalidURL, ValueError):
        shown = printable(link.partition("?")[0][:200])
        raise FaucetError(f"{reply.origin} leads on to {shown}, which is no http or https address") from None
    return url


def _origin(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.host, url.port or {"http": 80, "https": 443}[url.scheme]

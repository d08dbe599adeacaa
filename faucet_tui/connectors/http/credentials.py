"""What is added to a request to prove who sends it."""

import base64
import math
import threading
import time
from typing import Any
from urllib.parse import quote_plus

import httpx

from faucet_tui.connectors.http import auth_config as kinds
from faucet_tui.connectors.http.fields import header_value
from faucet_tui.connectors.http.replies import Reply
from faucet_tui.connectors.http.wire import Wire
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.jsonpath import JsonPath
from faucet_tui.data.values import json_text


class Credentials:
    def __init__(self, auth: kinds.Auth, wire: Wire) -> None:
        self._wire = wire
        self._issuer = auth.config if isinstance(auth, kinds.Oauth2 | kinds.TokenEndpoint) else None
        self._headers = _fixed_headers(auth)
        self._renew_at = -math.inf
        self._lock = threading.Lock()
        self.params = {auth.config.param: auth.config.value} if isinstance(auth, kinds.ApiKeyQuery) else {}
        for value in self.params.values():
            secrets.register(value)

    def headers(self) -> dict[str, str]:
        """Fetches a token if one is due."""
        with self._lock:
            if self._issuer and (now := time.monotonic()) >= self._renew_at:
                token, lifetime = _fetch(self._issuer, self._wire)
                self._headers = {"Authorization": f"Bearer {token}"}
                self._renew_at = now + lifetime * self._issuer.expiry_ratio
            return self._headers

    def discard(self, refused: dict[str, str]) -> bool:
        """Whether others can be had. Threads that were refused together cause one renewal."""
        with self._lock:
            if refused is self._headers:
                self._renew_at = -math.inf
        return self._issuer is not None


def _fixed_headers(auth: kinds.Auth) -> dict[str, str]:
    match auth:
        case kinds.Bearer(config=config):
            return {"Authorization": f"Bearer {config.token}"}
        case kinds.Basic(config=login):
            return _basic(login.username, login.password)
        case kinds.ApiKey(config=key):
            return {key.header: key.value}
        case kinds.Custom(config=custom):
            return custom.headers
    return {}


def _basic(username: str, password: str) -> dict[str, str]:
    encoded = base64.b64encode(f"{username}:{password}".encode()).decode()
    secrets.register(encoded)
    return {"Authorization": f"Basic {encoded}"}


def _fetch(issuer: kinds.ClientCredentials | kinds.TokenRequest, wire: Wire) -> tuple[str, float]:
    """A token, and the seconds that it lasts."""
    expiry_path: str | None
    if isinstance(issuer, kinds.ClientCredentials):
        reply, token_path, expiry_path = _grant(issuer, wire), "$.access_token", "$.expires_in"
    else:
        reply, token_path, expiry_path = _ask(issuer, wire), issuer.token_path, issuer.expiry_path
    reply.require_success("no token was issued, so check the address and the credentials in `auth`")
    # Such a reply is never quoted: it may hold a token where none was looked for.
    try:
        answer = reply.json()
    except FaucetError:
        raise FaucetError(f"{reply.origin} did not answer with JSON; check the address in `auth`") from None
    token = _first(token_path, answer)
    if type(token) not in (str, int) or not str(token).strip():
        raise FaucetError(f"{reply.origin} answered with no token at {token_path}; check `auth`")
    secrets.register(str(token))
    try:
        return header_value(str(token)), _lifetime(expiry_path and _first(expiry_path, answer))
    except ValueError as error:
        raise FaucetError(f"the token from {reply.origin} {error}") from None


def _grant(issuer: kinds.ClientCredentials, wire: Wire) -> Reply:
    """An issuer need not take the client's secret in the form, but must take it as Basic (RFC 6749)."""
    secrets.register(issuer.client_secret)
    form = {"grant_type": "client_credentials"} | (
        {"scope": " ".join(issuer.scopes)} if issuer.scopes else {}
    )
    client = {"client_id": issuer.client_id, "client_secret": issuer.client_secret}
    reply = wire.exchange(httpx.Request("POST", issuer.token_url, data=form | client))
    if reply.status == 401 and "basic" in reply.response.headers.get("www-authenticate", "").lower():
        proof = _basic(*map(quote_plus, client.values()))
        return wire.exchange(httpx.Request("POST", issuer.token_url, data=form, headers=proof))
    return reply


def _ask(issuer: kinds.TokenRequest, wire: Wire) -> Reply:
    content = None if issuer.body is None else json_text(issuer.body)
    request = httpx.Request(issuer.method, issuer.url, headers=issuer.headers, content=content)
    if content:
        request.headers.setdefault("Content-Type", "application/json")
    return wire.exchange(request)


def _first(path: str, value: Any) -> Any:
    return next(iter(JsonPath(path).find(value)), None)


def _lifetime(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.inf

"""Parses Postgres URLs without the driver, so that config models can use them."""

import re
from typing import Annotated, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes

from pydantic import AfterValidator

from faucet_tui.core import secrets
from faucet_tui.core.blocks import Extra, Text

POSTGRES_EXTRA = Extra("postgres", "psycopg")

_FORM = "write postgresql://USER:PASSWORD@HOST:5432/DATABASE"
# An unescaped password may hold `?` and a parameter may hold `@`, so parameters include a known name.
_PARAMETERS = re.compile(
    r"\?(?=(?:\w+=[^&@]*&)*"
    r"(?:host|port|dbname|user|password|options|application_name|ssl\w+|oauth_\w+|scram_\w+)=)"
)
_HOST = re.compile(r"(\[[^\]]+\]|[^\s:\[\]]*)(?::([0-9]{0,5}))?")


class _Parts(NamedTuple):
    user: str
    password: str
    hosts: str
    database: str
    parameters: str


def _split(url: str) -> _Parts:
    scheme, _, rest = url.strip().partition("://")
    if scheme not in ("postgres", "postgresql") or "\0" in rest:
        raise ValueError(f"is not a Postgres URL; {_FORM}")
    known = _PARAMETERS.search(rest)
    at = rest.rfind("@", 0, known.start() if known else None)
    user, _, password = rest[: max(at, 0)].partition(":")
    address, _, parameters = rest[at + 1 :].partition("?")
    hosts, _, database = address.partition("/")
    if not all(map(_HOST.fullmatch, hosts.split(","))):
        raise ValueError(f"has no host and port that can be read; {_FORM}")
    return _Parts(user, password, hosts, database, parameters)


def describe(url: str) -> str:
    """Gives `host:5432/database`, with no credentials. Ledgers store it, so its wording must never change."""
    parts = _split(url)
    parameters = dict(parse_qsl(parts.parameters))
    places = []
    for found in filter(None, map(_HOST.fullmatch, parts.hosts.split(","))):
        host = parameters.get("host") or unquote(found[1]) or "localhost"
        places.append(f"{host}:{parameters.get('port') or found[2] or 5432}")
    database = parameters.get("dbname") or unquote(parts.database)
    return ",".join(places) + (f"/{database}" if database else "")


def escaped(url: str) -> str:
    """Escapes `url` for libpq, even if its password came with `@`, `/`, `?` or `%` unescaped."""
    parts = _split(url)
    user, password = (quote(unquote_to_bytes(text), safe="") for text in (parts.user, parts.password))
    secrets.register(password)
    credentials = f"{user}:{password}@" if password else f"{user}@" if user else ""
    parameters = f"?{parts.parameters}" if parts.parameters else ""
    return f"postgresql://{credentials}{parts.hosts}/{parts.database}{parameters}"


def _checked(url: str) -> str:
    _split(url)
    return url


PostgresUrl = Annotated[Text, AfterValidator(_checked)]

"""Parses Postgres URLs without the driver, so that config models can use them."""

from typing import Annotated
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes

from pydantic import AfterValidator

from faucet_tui.core import secrets
from faucet_tui.core.blocks import Extra, Text
from faucet_tui.core.database_url import HOST, UrlParts, split_url

POSTGRES_EXTRA = Extra("postgres", "psycopg")

_FORM = "write postgresql://USER:PASSWORD@HOST:5432/DATABASE"
_PARAMETERS = r"host|port|dbname|user|password|options|application_name|ssl\w+|oauth_\w+|scram_\w+"


def _split(url: str) -> UrlParts:
    parts = split_url(url, _PARAMETERS)
    if parts.scheme not in ("postgres", "postgresql") or "\0" in url:
        raise ValueError(f"is not a Postgres URL; {_FORM}")
    if not all(map(HOST.fullmatch, parts.hosts.split(","))):
        raise ValueError(f"has no host and port that can be read; {_FORM}")
    return parts


def describe(url: str) -> str:
    """Gives `host:5432/database`, with no credentials. Ledgers store it, so its wording must never change."""
    parts = _split(url)
    parameters = dict(parse_qsl(parts.parameters))
    places = []
    for found in filter(None, map(HOST.fullmatch, parts.hosts.split(","))):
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

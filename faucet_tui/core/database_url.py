"""Splits a database server's URL, even if its password came with `@`, `/`, `?` or `%` unescaped."""

import re
from typing import NamedTuple

HOST = re.compile(r"(\[[^\]]+\]|[^\s:\[\]]*)(?::([0-9]{0,5}))?")
"""A host, and its port."""


class UrlParts(NamedTuple):
    """Each is as it was written."""

    scheme: str
    user: str
    password: str
    hosts: str
    database: str
    parameters: str


def split_url(url: str, known_names: str) -> UrlParts:
    """Splits a URL. `known_names` is a regular expression for the names of the usual parameters."""
    scheme, _, rest = url.strip().partition("://")
    # An unescaped password may hold `?` and a parameter may hold `@`, so parameters include a known name.
    known = re.search(rf"\?(?=(?:\w+=[^&@]*&)*(?:{known_names})=)", rest)
    at = rest.rfind("@", 0, known.start() if known else None)
    user, _, password = rest[: max(at, 0)].partition(":")
    address, _, parameters = rest[at + 1 :].partition("?")
    hosts, _, database = address.partition("/")
    return UrlParts(scheme, user, password, hosts, database, parameters)

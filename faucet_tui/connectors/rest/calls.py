"""The request for a page."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from faucet_tui.connectors.http.client import Call, parse_url
from faucet_tui.connectors.http.fields import header_value
from faucet_tui.connectors.rest.bookmark import Bookmark
from faucet_tui.connectors.rest.config import RestSourceConfig
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.values import cell_text, json_text


@dataclass(frozen=True, slots=True)
class Turn:
    """What sets one page's request apart from the others."""

    params: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] = field(default_factory=dict)
    link: httpx.URL | None = None
    """Takes the place of the path and the whole query."""


def call_for(config: RestSourceConfig, partition: Mapping[str, Any], bookmark: Bookmark, turn: Turn) -> Call:
    bound: dict[str, dict[str, str]] = {"query": {}, "header": {}, "body": {}, "path": {}}
    if bookmark.bind and (value := bookmark.bound) is not None:
        bound[bookmark.bind.into][bookmark.bind.name] = value
    path = _filled(config.path, bound["path"], lambda text: quote(text, safe=""))
    url = parse_url(config.url_of(_filled(path, partition, quote)))
    params = _filled({**config.query_params, **config.query_params_multi}, partition)
    if params := {**params, **bound["query"], **turn.params}:
        url = url.copy_merge_params(params)
    body = _filled(config.body, partition)
    if bound["body"] or turn.body:
        body = {**(body or {}), **bound["body"], **turn.body}
    try:
        headers = {name: header_value(value) for name, value in bound["header"].items()}
    except ValueError as error:
        raise FaucetError(f"the bookmark {error}") from None
    return Call(config.method, turn.link or url, None if body is None else json_text(body).encode(), headers)


def _filled(value: Any, names: Mapping[str, Any], escape: Callable[[str], str] = str) -> Any:
    """`value` with each `{name}` in its text replaced, in one pass."""
    if isinstance(value, dict):
        return {key: _filled(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, names) for item in value]
    if not isinstance(value, str):
        return value
    return re.sub(
        r"\{([^{}]+)\}",
        lambda found: escape(cell_text(names[found[1]])) if found[1] in names else found[0],
        value,
    )

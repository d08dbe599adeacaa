"""The ways in which an API leads from one page to the next."""

from typing import Annotated, Literal

from pydantic import Field

from faucet_tui.core.blocks import Block, Text
from faucet_tui.core.jsonpath import JsonPathText


class OnePage(Block):
    """One request gives everything."""

    type: Literal["None"] = "None"
    """How pages follow each other."""


class Cursor(Block):
    """Each reply holds a token, which the next request has in its query."""

    type: Literal["Cursor"]
    """How pages follow each other."""

    next_token_path: JsonPathText
    """Where a reply holds the token."""

    param_name: Text
    """The query parameter that takes it."""


class CursorInBody(Block):
    """Each reply holds a token, which the next request has in its body."""

    type: Literal["CursorInBody"]
    """How pages follow each other."""

    next_token_path: JsonPathText
    """Where a reply holds the token."""

    body_cursor_field: Text
    """The field of `body` that takes it."""


class NextLinkInBody(Block):
    """Each reply holds the next page's URL."""

    type: Literal["NextLinkInBody"]
    """How pages follow each other."""

    next_link_path: JsonPathText
    """Where a reply holds the URL."""


class LinkHeader(Block):
    """Each reply has a `Link` header with `rel="next"`."""

    type: Literal["LinkHeader"]
    """How pages follow each other."""


class PageNumber(Block):
    """Pages are numbered."""

    type: Literal["PageNumber"]
    """How pages follow each other."""

    param_name: Text = "page"
    """The query parameter that takes the number."""

    start_page: Annotated[int, Field(ge=0)]
    """The first page's number: 0 or 1, as the API counts."""

    page_size: Annotated[int | None, Field(ge=1)] = None
    """How many records to ask for."""

    page_size_param: Text | None = None
    """The query parameter that takes `page_size`."""


class Offset(Block):
    """Each request says how many records to skip."""

    type: Literal["Offset"]
    """How pages follow each other."""

    offset_param: Text = "offset"
    """The query parameter that takes the number to skip."""

    limit_param: Text = "limit"
    """The query parameter that takes `limit`."""

    limit: Annotated[int, Field(ge=1)]
    """How many records to ask for."""

    total_path: JsonPathText | None = None
    """Where a reply holds the number of all records. Unset: read until a page is empty."""


Pagination = Annotated[
    OnePage | Cursor | CursorInBody | NextLinkInBody | LinkHeader | PageNumber | Offset,
    Field(discriminator="type"),
]

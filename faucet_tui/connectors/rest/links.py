"""The `Link` header (RFC 8288). httpx loses a link whose address has a `;`, or whose title has a `=`."""

import re

_PART = re.compile(
    r"<(?P<target>[^<>]*)>"
    r"|(?:^|,)\s*(?P<bare>[^\s<>;,][^\s<>;]*)"  # Some APIs leave the brackets out.
    r"""|;\s*(?P<name>[^\s=;,]+)\s*(?:=\s*(?P<value>"(?:\\.|[^"\\])*"|[^;,]*))?"""
)


def next_link(header: str) -> str | None:
    target = None
    for part in _PART.finditer(header):
        if part["name"] is None:
            target = part["bare"] or part["target"].strip()
        elif target is not None and part["name"].lower() == "rel":
            if "next" in (part["value"] or "").strip("\"' ").lower().split():
                return target
            target = None  # Only a link's first `rel` counts.
    return None

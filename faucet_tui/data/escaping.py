r"""Bytes that may not be UTF-8, as text that gives the same bytes back.

A byte that is not text is written `\xNN`, and a backslash that would read as such is written `\x5c`.
"""

import re

_TO_ESCAPE = re.compile("\\\\(?=x[0-9a-f]{2})|[\udc00-\udcff]")
_ESCAPES = re.compile(r"(?:\\x[0-9a-f]{2})+")


def escaped(raw: bytes, errors: str = "surrogateescape") -> str:
    """`errors` must turn each byte that is not text into U+DC00 plus its value."""
    return _TO_ESCAPE.sub(lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", raw.decode(errors=errors))


def unescaped(text: str, encoding: str | None = None) -> bytes:
    """With `encoding`, the escaped bytes are read as that, where they can be, and given as UTF-8."""

    def restore(found: re.Match[str]) -> str:
        raw = bytes.fromhex(found[0].replace("\\x", ""))
        try:
            return raw.decode(encoding or "utf-8")
        except UnicodeError:
            return raw.decode(errors="surrogateescape")

    return _ESCAPES.sub(restore, text).encode(errors="surrogateescape")

"""Passwords inside URLs. They are often not escaped, so one runs to the URL's last `@`."""

import re

from faucet_tui.core import secrets

_WHOLE_URL = re.compile(r"\A([\w+.:-]{1,40}://[^\s:/]*:)(.+)(?=@)", re.DOTALL)
_URL_IN_TEXT = re.compile(r"(://[^\s:/]{0,256}:)(\S{1,1024})(?=@)")
_PARAMETER = re.compile(r"([?&;](?:password|pwd)=)([^\s&;]+)", re.IGNORECASE)
_PATTERNS = (_WHOLE_URL, _URL_IN_TEXT, _PARAMETER)


def register_passwords(text: str) -> None:
    if "://" not in text:
        return
    for pattern in _PATTERNS:
        for found in pattern.finditer(text):
            secrets.register(found[2])
            # A driver that splits the URL at the wrong place quotes a piece as the host or the database.
            for piece in re.findall(r"[^@/?#:]{4,}", found[2]):
                secrets.register(piece)


def mask_passwords(text: str) -> str:
    """Unlike `scrub`, this depends on `text` alone."""
    if "://" in text:
        for pattern in _PATTERNS:
            text = pattern.sub(rf"\1{secrets.MASK}", text)
    return text

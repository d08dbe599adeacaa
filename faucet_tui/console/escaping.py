"""Text from outside, made fit for the screen."""

from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable


def literal(text: str, *, keep: str = "") -> str:
    """`text` without secrets, and with its control characters, other than `keep`, spelled out."""
    return printable(scrub(text), keep=keep)

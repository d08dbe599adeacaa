"""Makes text from configs and data safe to display."""

from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable


def sanitize(text: str, *, keep: str = "") -> str:
    """Masks the secrets in `text`, and escapes its control characters other than `keep`."""
    return printable(scrub(text), keep=keep)

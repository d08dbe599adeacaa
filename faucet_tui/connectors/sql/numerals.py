"""Text that reads as a number but says more, as the postcode 02134 does (rule 9)."""

import re
from collections.abc import Sequence

from faucet_tui.connectors.sql.exactness import finite_number

AS_A_NUMBER = "would store it as a plain number; use a text column, or a cast transform if it is a number"

_DECORATION = re.compile(r"^[\s+]|^-?0[0-9]|\s$|[_\x80-\U0010ffff]")
_OTHER_BASE = re.compile(r"\s*[+-]?0[xob][0-9a-f_.]", re.IGNORECASE)
_ODD_START = re.compile(r"\0(?:\+|-?0[0-9xobXOB])")
_ODD_ANYWHERE = "_ \t\n\v\f\r\x1c\x1d\x1e\x1f"


def is_decorated(text: str) -> bool:
    """By a leading zero, a plus, a space, an underscore, another base or another script's digits."""
    if _DECORATION.search(text) and finite_number(text) is not None:
        return True
    return _OTHER_BASE.match(text) is not None


def may_be_decorated(cells: str) -> bool:
    """One look at many texts, each after a NUL. It spares most columns the work on each value."""
    odd = not cells.isascii() or any(sign in cells for sign in _ODD_ANYWHERE)
    return odd or _ODD_START.search(cells) is not None


def first_decorated(values: Sequence[object]) -> int | None:
    texts = [value for value in values if isinstance(value, str)]
    if not may_be_decorated("\0" + "\0".join(texts)):
        return None
    return next((at for at, one in enumerate(values) if isinstance(one, str) and is_decorated(one)), None)

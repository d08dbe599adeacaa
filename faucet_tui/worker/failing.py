"""The outcome of work that has raised."""

import logging
from collections.abc import Callable

from msgspec.structs import replace

from faucet_tui.control.messages import Progress
from faucet_tui.core.errors import FaucetError, RefusedError, explain

log = logging.getLogger(__name__)


def failed(error: BaseException, progress: Callable[[], Progress]) -> Progress:
    """Keeps the figures so far, if the work can still give them. Only an unexpected error is logged."""
    if not isinstance(error, FaucetError | OSError):
        log.error("internal error", exc_info=error)
    try:
        so_far = progress()
    except Exception:
        so_far = Progress()
    remedies = list(error.remedies) if isinstance(error, RefusedError) else []
    return replace(so_far, state="failed", error=explain(error), remedies=remedies)

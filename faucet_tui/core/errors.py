"""The failures that are expected. Their messages say what happened, where, and what to do next."""

from collections.abc import Sequence

from faucet_tui.core.secrets import scrub


class FaucetError(Exception):
    """A failure that trying again will not mend. It is shown without a traceback."""


class TransientError(FaucetError):
    """A failure that may pass, such as a lost connection or a lock: worth retrying (rule 4)."""


class FatalError(FaucetError):
    """A failure that nobody can mend while the run lives, so no stall timer is waited out."""


class RecordError(FaucetError):
    """One record is at fault, rather than the system that it was going to."""

    def __init__(self, message: str, record: str | None = None) -> None:
        super().__init__(message)
        self.record = record


class RefusedError(FaucetError):
    """Work that was not started. Any one of `remedies`, which are flags, would let it start."""

    def __init__(self, message: str, remedies: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.remedies = tuple(remedies)


def explain(error: BaseException) -> str:
    """The words for `error` that may be shown and stored."""
    if isinstance(error, FaucetError):
        return scrub(str(error))
    if isinstance(error, OSError) and error.strerror:
        return scrub(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    return scrub(f"{type(error).__name__}: {error}")

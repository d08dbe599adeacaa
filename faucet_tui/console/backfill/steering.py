"""What to tell a live backfill for each key."""

import time

from faucet_tui.config.settings import MAX_CONCURRENCY
from faucet_tui.control.messages import BackfillSnapshot, Steer

_ECHO_S = 1.5


class Steering:
    def __init__(self) -> None:
        self._asked = ("", 0, 0.0)
        """The ledger id, the concurrency and the time of the last change."""

    def pause_or_resume(self, backfill: BackfillSnapshot) -> Steer:
        return Steer(action="resume" if backfill.paused or backfill.halted else "pause")

    def change_concurrency(self, backfill: BackfillSnapshot, step: int) -> Steer:
        # Keys come faster than snapshots, and each must count.
        ledger_id, asked, at = self._asked
        recent = ledger_id == backfill.ledger_id and time.monotonic() - at < _ECHO_S
        wanted = max(1, min((asked if recent else backfill.concurrency) + step, MAX_CONCURRENCY))
        self._asked = (backfill.ledger_id, wanted, time.monotonic())
        return Steer(action="concurrency", concurrency=wanted)

"""Keeps the plan in step with the form, the config and the ledger."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from faucet_tui.config.loading import Loaded
from faucet_tui.console.backfill.fields import Fields, block_fields
from faucet_tui.console.backfill.form import RangeForm
from faucet_tui.console.backfill.outlook import Outlook, look_again, look_ahead, saved_fields
from faucet_tui.core.errors import FaucetError
from faucet_tui.planning.aiming import sink_names

_TYPING_PAUSE = 0.1
_SLOW_PLAN = 0.3
_LEDGER_POLL = 1.0
# Reading a large ledger takes seconds, so the rest between two readings grows with it.
_REST_PER_READING = 10


class Planner:
    def __init__(self, form: RangeForm, in_sight: Callable[[], bool], changed: Callable[[], None]) -> None:
        self.outlook = Outlook()
        self.slow = False
        """Whether a plan has been long in the making."""
        self._form = form
        self._in_sight = in_sight
        self._changed = changed
        self._loaded: Loaded | None = None
        self._chosen: str | None = None
        """The ledger id of the backfill that the form stands for, while nobody has changed the form."""
        self._stale, self._fresh = asyncio.Event(), asyncio.Event()
        self._refill = self._replan = True
        self._rest = _LEDGER_POLL

    def set_config(self, loaded: Loaded) -> None:
        if loaded.valid:
            self._form.set_defaults(block_fields(loaded))
            self._form.set_aims(loaded.row_id, [row.id for row in loaded.rows], sink_names(loaded))
        self._refill |= loaded is not self._loaded
        self._loaded = loaded
        self.replan()

    def choose(self, ledger_id: str) -> None:
        """Put a launched backfill in the form, in place of whatever is there."""
        self._form.forget_edits()
        self._chosen, self._refill = ledger_id, True
        self.replan()

    def launched(self, ledger_id: str) -> None:
        """The form stands for this backfill from now on, though the ledger may not have it yet."""
        self._form.forget_edits()
        self._chosen = ledger_id
        self.replan()

    def propose(self, fields: Fields) -> None:
        """Change the form as typing would, and plan afresh."""
        self._form.write(fields)
        self._chosen, self._refill = None, False
        self.replan()

    def replan(self) -> None:
        self._replan = True
        self.reread()

    def reread(self) -> None:
        """The ledger has changed, but not the plan."""
        self._fresh.clear()
        self._stale.set()

    async def settled(self) -> Outlook:
        await self._fresh.wait()
        return self.outlook

    async def keep_planning(self) -> None:
        """One plan at a time, since a large one takes seconds and a thread cannot be cancelled."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._rest if self.outlook.standing.live else None):
                    await self._stale.wait()
            await asyncio.sleep(_TYPING_PAUSE)
            self._stale.clear()
            # Nor is a plan made again, out of sight, for each key typed in the editor.
            if self._loaded is not None and (self.outlook.plan is None or self._in_sight()):
                await self._look(self._loaded)

    async def _look(self, loaded: Loaded) -> None:
        replan, self._replan = self._replan or self.outlook.plan is None, False
        if self._refill and loaded.valid:
            self._refill = False
            await self._fill_form(loaded)
        started = time.monotonic()
        if replan:
            slow = asyncio.get_running_loop().call_later(_SLOW_PLAN, self._say_slow)
            try:
                chosen = None if self._form.edited else self._chosen
                outlook = await asyncio.to_thread(look_ahead, loaded, self._form.fields, chosen)
            finally:
                slow.cancel()
        else:
            outlook = await asyncio.to_thread(look_again, self.outlook)
        self._rest = max(_LEDGER_POLL, _REST_PER_READING * (time.monotonic() - started))
        if not self._replan:
            self.outlook, self.slow = outlook, False
            self._changed()
        if not self._stale.is_set():
            self._fresh.set()

    def _say_slow(self) -> None:
        self.slow = True
        self._changed()

    async def _fill_form(self, loaded: Loaded) -> None:
        fields, wanted = block_fields(loaded), self._chosen
        # A store that cannot be read is reported with the plan.
        with suppress(FaucetError):
            if saved := await asyncio.to_thread(saved_fields, loaded, wanted):
                # Half of another range would spoil the one that is being typed.
                if self._form.edited or wanted != self._chosen:
                    return
                self._chosen, fields = saved
        self._form.offer(fields)

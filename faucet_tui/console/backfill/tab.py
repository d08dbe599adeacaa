"""The Backfill tab: keeps the plan in step with the form, the config, the ledger and the live backfill."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.widgets import Button

from faucet_tui.config.loading import Loaded
from faucet_tui.console.backfill import words
from faucet_tui.console.backfill.consent import flags_to_start, may_cancel
from faucet_tui.console.backfill.controls import Controls
from faucet_tui.console.backfill.form import RangeForm
from faucet_tui.console.backfill.outlook import Outlook, Standing, block_fields, look_ahead, starting_fields
from faucet_tui.console.backfill.windows import Windows
from faucet_tui.console.requests import LaunchRequested, StopRequested
from faucet_tui.console.widgets.drawing import quoted
from faucet_tui.console.widgets.picture import Picture
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.errors import FaucetError
from faucet_tui.state.config import MemoryStateConfig

_TYPING_PAUSE = 0.1
_SLOW_PLAN = 0.3
_LEDGER_POLL = 2.0


class BackfillTab(VerticalScroll, can_focus=False, inherit_bindings=False):
    DEFAULT_CSS = """
    BackfillTab {
        scrollbar-size-vertical: 1;
        #range {
            padding: 0 1;
            border: round $border-blurred;
            border-title-color: $text-muted;
            border-subtitle-color: $text-muted;
            &:focus-within { border: round $primary; border-title-color: $text-primary; }
        }
        #status, #outcome { padding: 0 2; }
        #progress { width: 1fr; }
        &.-roomy #plan { margin-top: 1; }
        &.-roomy #status { margin: 1 0; }
        &.-narrow #status { layout: vertical; }
    }
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+t", "cancel", "Cancel", show=False, tooltip="Stop the backfill; it can be resumed"),
        Binding("ctrl+o", "restart", "Restart", show=False, tooltip="Run every window of this range again"),
        Binding(
            "ctrl+g", "watch", "Show running", show=False, tooltip="Put the running backfill in the form"
        ),
    ]

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._loaded: Loaded | None = None
        self._snapshot: RunSnapshot | None = None
        self._outlook = Outlook()
        self._planned_from: Loaded | None = None
        self._stale, self._fresh = asyncio.Event(), asyncio.Event()
        self._refill = True
        self._typed = False
        self._form = RangeForm()
        self._plan = Picture(id="plan")
        self._frame = VerticalGroup(self._form, self._plan, id="range")
        self._frame.border_title = "Range"
        self._controls = Controls()
        self._progress = Picture(id="progress")
        self._outcome = Picture(id="outcome")
        self._windows = Windows()

    def compose(self) -> ComposeResult:
        yield self._frame
        yield HorizontalGroup(self._controls, self._progress, id="status")
        yield self._outcome
        yield self._windows

    def on_mount(self) -> None:
        self._draw()
        self._keep_planning()
        self.set_interval(_LEDGER_POLL, self._poll_ledger)

    def on_show(self) -> None:
        self._replan()

    def on_resize(self) -> None:
        self.set_class(self.size.height >= 28, "-roomy")
        self.set_class(self.size.width < 70, "-narrow")
        if self.has_focus_within and self.screen.focused is not None:
            self.call_after_refresh(self.screen.focused.scroll_visible, animate=False)

    def focus_main(self) -> None:
        if self._standing.known or (self._outlook.plan is not None and not self._form.edited):
            self._windows.focus_main()
        else:
            self._form.focus_first()

    def set_config(self, loaded: Loaded) -> None:
        """The editor's latest validation, which may be invalid."""
        before, self._loaded = self._loaded, loaded
        if loaded.valid:
            self._form.set_defaults(block_fields(loaded))
        self._replan(refill=before is not loaded)

    def show(self, snapshot: RunSnapshot | None) -> None:
        """The current or last backfill."""
        before, self._snapshot = self._snapshot, snapshot
        if _phase(before) != _phase(snapshot):
            self._replan(refill=True)
        self._draw()

    @property
    def window_start(self) -> str:
        """The start of the selected window, or else of the range in the form. Empty if there is neither."""
        return self._windows.selected_start if self._outlook.plan is not None else self._form.fields["start"]

    def launch(self) -> None:
        """Launch the range in the form, or resume it if the ledger knows it."""
        self._start(restart=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # With no backfill to cancel, the key is left to stop a run.
        return self._one_is_live or action not in ("cancel", "watch")

    def action_launch(self) -> None:
        self.launch()

    action_resume = action_launch

    def action_restart(self) -> None:
        self._start(restart=True)

    @work(exclusive=True, group="cancel")
    async def action_cancel(self) -> None:
        if (snapshot := self._snapshot) is not None and await may_cancel(self.app, self._outlook.plan):
            self.post_message(StopRequested(snapshot.id))

    def action_watch(self) -> None:
        self._form.forget_edits()
        self._replan(refill=True)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        await self.run_action(event.button.id or "")

    def on_range_form_changed(self) -> None:
        self._typed = True
        self._replan()

    @property
    def _one_is_live(self) -> bool:
        return self._snapshot is not None and self._snapshot.progress.live

    @property
    def _watching(self) -> bool:
        """Whether the latest snapshot is of the plan on screen."""
        plan = self._outlook.plan
        return plan is not None and _phase(self._snapshot)[1] == plan.ledger_id

    @property
    def _standing(self) -> Standing:
        """The worker's word while it lives, and the ledger's after that."""
        stored, plan = self._outlook.standing, self._outlook.plan
        progress = self._snapshot.progress if self._snapshot else None
        if not (plan and progress and progress.backfill and self._watching):
            return stored
        states = progress.backfill.states
        if len(states) != len(stored.states):
            return stored
        if progress.live:
            return Standing(states, True, True, progress.rows_written, progress.backfill.eta_s)
        if isinstance(plan.pipeline.state, MemoryStateConfig):
            return replace(stored, states=states.replace("r", "q"))
        return stored

    def _replan(self, *, refill: bool = False) -> None:
        self._refill |= refill
        self._fresh.clear()
        self._stale.set()

    def _poll_ledger(self) -> None:
        # An owner that serves this console no snapshots, such as one started from a copy of the config.
        if self._outlook.standing.live and not self._one_is_live and self._fresh.is_set():
            self._replan()

    @work(group="plan")
    async def _keep_planning(self) -> None:
        """One plan at a time, since a large one takes seconds and a thread cannot be cancelled."""
        while await self._stale.wait():
            await asyncio.sleep(_TYPING_PAUSE)
            self._stale.clear()
            # Nor is a plan made again, out of sight, for each key typed in the editor.
            if (loaded := self._loaded) is None or (self._outlook.plan is not None and not self.display):
                continue
            if self._refill and loaded.valid:
                self._refill = False
                await self._fill_form(loaded)
            slow = self.set_timer(_SLOW_PLAN, partial(setattr, self._frame, "border_subtitle", "planning…"))
            outlook = await asyncio.to_thread(look_ahead, loaded, self._form.fields)
            slow.stop()
            if not self._stale.is_set():
                self._adopt(outlook, loaded)

    def _adopt(self, outlook: Outlook, loaded: Loaded) -> None:
        before, self._outlook, self._planned_from = self._outlook, outlook, loaded
        self._draw()
        self._fresh.set()
        self._frame.border_subtitle = None
        # The ledger's backfill arrives after the tab is shown, and its grid is what one came for.
        if before.plan is None and self._form.has_focus_within and not self._typed and outlook.standing.known:
            self.focus_main()

    async def _fill_form(self, loaded: Loaded) -> None:
        fields = block_fields(loaded)
        # A store that cannot be read is reported with the plan.
        with suppress(FaucetError):
            latest = await asyncio.to_thread(starting_fields, loaded, _phase(self._snapshot)[1])
            if "start" in latest:
                # Half of another range would spoil the one that is being typed.
                fields = {} if self._form.edited else latest
        self._form.offer(fields)

    @work(exclusive=True, group="start")
    async def _start(self, *, restart: bool) -> None:
        self._replan()
        await self._fresh.wait()
        plan, request, standing = self._outlook.plan, self._outlook.request, self._standing
        if plan is None or request is None:
            reason = self._outlook.refusal or "Type the From and To dates first."
            self.notify(reason, title="Nothing to launch", severity="warning")
            self._form.focus_first()
        elif self._one_is_live or standing.live:
            self.notify("A backfill is running. Cancel it, or wait for it to end.", severity="warning")
        elif (flags := await flags_to_start(self.app, plan, standing, restart=restart)) is not None:
            self._form.forget_edits()
            self.post_message(LaunchRequested("backfill", [*request.flags(), *flags]))
            self._windows.focus_main()

    def _draw(self) -> None:
        outlook, standing, loaded = self._outlook, self._standing, self._planned_from
        buttons = self._buttons(standing)
        command = ""
        if outlook.plan is not None and loaded is not None:
            again = ["--resume"] if "resume" in buttons else ["--restart"] if "restart" in buttons else []
            command = " ".join([outlook.command, *again])
            self._progress.draw(partial(words.draw_progress, standing, self._watching and self._one_is_live))
            self._windows.show(loaded, outlook.plan, standing.states)
        self._plan.draw(partial(words.draw_plan, outlook, standing, command))
        self._controls.offer(buttons)
        self._progress.display = self._windows.display = outlook.plan is not None
        outcome = self._outcome_words()
        self._outcome.display = bool(outcome)
        tone = "warn" if self._one_is_live else "bad"
        self._outcome.draw(lambda palette, _: quoted(outcome, getattr(palette, tone)))

    def _buttons(self, standing: Standing) -> list[str]:
        if self._one_is_live:
            return ["cancel"] if self._watching or not _phase(self._snapshot)[1] else ["watch"]
        if self._outlook.plan is None or standing.live:
            return []
        if not standing.known:
            return ["launch"]
        return ["restart"] if standing.done == len(standing.states) else ["resume", "restart"]

    def _outcome_words(self) -> str:
        snapshot = self._snapshot
        # One that was refused has no ledger id: it speaks of the form until the form is changed.
        if snapshot is None or not (self._watching or not (_phase(snapshot)[1] or self._form.edited)):
            return ""
        return words.outcome(snapshot)


def _phase(snapshot: RunSnapshot | None) -> tuple[str | None, str | None, bool]:
    """Its run's id, its ledger id, and whether it lives. When these change, so has the ledger."""
    if snapshot is None:
        return None, None, False
    backfill = snapshot.progress.backfill
    return snapshot.id, backfill.ledger_id if backfill else None, snapshot.progress.live

"""Composes the Backfill tab, and carries out its actions."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Button

from faucet_tui.config.loader import LoadResult
from faucet_tui.console.backfill.actions import LINK, bindings
from faucet_tui.console.backfill.confirmations import confirm_cancel, flags_to_start
from faucet_tui.console.backfill.form import PlanUpdater, RangeForm, RangeFrame
from faucet_tui.console.backfill.history import FILL_GAPS, PastBackfills
from faucet_tui.console.backfill.model import fields_of, read_history
from faucet_tui.console.backfill.progress import ProgressPanel
from faucet_tui.console.backfill.status import BackfillStatus
from faucet_tui.console.backfill.windows import Windows
from faucet_tui.console.backfill.workers import SteeringCommands, WorkerTracker, ledger_id_of
from faucet_tui.console.messages import LaunchRequested, SteerRequested, StopRequested
from faucet_tui.console.palette import key_for
from faucet_tui.console.run_watcher import RunsPolled
from faucet_tui.console.tab import Tab
from faucet_tui.control.messages import BackfillSnapshot, RunSnapshot, SteerBackfill
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.state.config import MemoryStateConfig


class BackfillTab(Tab):
    DEFAULT_CSS = """
    BackfillTab {
        overflow-y: auto;
        &.-roomy #plan { margin-top: 1; }
        &.-roomy ProgressPanel { margin: 1 0; }
    }
    """

    BINDINGS: ClassVar[list[BindingType]] = bindings()

    def __init__(self) -> None:
        super().__init__()
        self._form = RangeForm()
        self._frame, self._progress, self._windows = RangeFrame(self._form), ProgressPanel(), Windows()
        self._planner = PlanUpdater(self._form, lambda: self.display, self._on_plan_updated)
        self._workers, self._steering = WorkerTracker(), SteeringCommands()
        # Until the user touches the form, the focus goes to the grid of a launched backfill.
        self._form_used = False

    def compose(self) -> ComposeResult:
        yield self._frame
        yield self._progress
        yield self._windows

    def on_mount(self) -> None:
        self._draw()
        self.run_worker(self._planner.run(), group="plan")
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())

    def on_show(self) -> None:
        self._planner.reread()

    def on_resize(self) -> None:
        self.set_class(self.size.height >= 28, "-roomy")
        if self.has_focus_within and self.screen.focused is not None:
            self.call_after_refresh(self.screen.focused.scroll_visible, animate=False)

    def focus_main(self) -> None:
        view = self._planner.view
        if view.status.launched or (view.plan is not None and not self._form.edited):
            self._windows.focus_main()
        else:
            self._form.focus_first()

    def set_config(self, loaded: LoadResult) -> None:
        """Takes the editor's latest validation result, which may be invalid."""
        self._planner.set_config(loaded)

    def show_poll(self, poll: RunsPolled) -> None:
        if poll.backfills:
            self.show(*poll.backfills)

    def show(self, *runs: RunSnapshot) -> None:
        """Takes new snapshots of backfills that are live or have just ended."""
        if changed := [run for run in runs if self._workers.record(run)]:
            self._planner.reread()
            begun = [ledger_id for run in changed if run.progress.live and (ledger_id := ledger_id_of(run))]
            if begun and not (self.watching or self._form.edited or self._ledger_id in begun):
                self._planner.choose(begun[0])
        self._draw()

    @property
    def watching(self) -> RunSnapshot | None:
        """Returns the live worker of the plan on screen."""
        worker = self._worker
        return worker if worker and worker.progress.live else None

    @property
    def window_start(self) -> str:
        """Returns the start of the selected window, or else of the form's range. May be empty."""
        return self._windows.selected_start if self._planner.view.plan else self._form.fields["start"]

    def launch(self) -> None:
        """Launches the range in the form, or resumes it if it was launched before."""
        self._start(restart=False)

    action_launch = action_resume = launch

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # With no backfill on screen to cancel, the key is left to stop a run.
        return action != "cancel" or self.watching is not None

    def action_restart(self) -> None:
        self._start(restart=True)

    @work(exclusive=True, group="cancel")
    async def action_cancel(self) -> None:
        if (worker := self.watching) and await confirm_cancel(self.app, self._planner.view.plan):
            self.post_message(StopRequested(worker.id))

    def action_pause(self) -> None:
        self._steer(self._steering.pause_or_resume)

    action_unpause = action_pause

    def action_faster(self) -> None:
        self._steer(lambda backfill: self._steering.change_concurrency(backfill, 1))

    def action_slower(self) -> None:
        self._steer(lambda backfill: self._steering.change_concurrency(backfill, -1))

    def action_retry(self) -> None:
        plan, at = self._planner.view.plan, self._windows.grid.cursor
        if plan is not None and self._status.states[at] == "f":
            self._retry(plan.units[at].id)
        else:
            key = key_for(self.app, "backfill.next_failed", "n")
            self.notify(f"The selected window has not failed. {key} goes to the next that has.")

    def action_retry_all(self) -> None:
        if "f" in self._status.states:
            self._retry(None)
        else:
            self.notify("No window has failed.")

    def action_next_failed(self) -> None:
        if not (self._planner.view.plan and self._windows.grid.next_failed()):
            self.notify("No window has failed.")

    def action_next_flagged(self) -> None:
        if not (self._planner.view.plan and self._windows.grid.next_flagged()):
            self.notify("No window is flagged.")

    def action_shade(self) -> None:
        self._windows.grid.next_shading()

    def action_open(self) -> None:
        if self._planner.view.plan is not None:
            self._windows.open_or_close()

    def action_edit(self) -> None:
        self._form_used = True
        self._form.focus_first()

    def action_more(self) -> None:
        self._form_used = True
        self._form.toggle_more()
        self._draw()

    def action_watch(self) -> None:
        if ledger_id := self._workers.next_live(self._ledger_id):
            self._choose(ledger_id)
        else:
            self.notify("No other backfill is live.")

    def action_fill_gaps(self) -> None:
        view = self._planner.view
        if view.coverage is None:
            self.notify("No backfill has written to this destination, so there are no gaps to find.")
        elif self._form.fields["fill_gaps"] and not view.status.launched:
            self._planner.propose({"fill_gaps": ""})
        else:
            self._plan_gaps(everywhere=not self._form.edited or view.plan is None)

    @work(exclusive=True, group="past")
    async def action_past(self) -> None:
        view = await self._planner.wait_for_view()
        if not view.past_count or view.config is None:
            self.notify(view.error or "This pipeline has no backfills yet.")
            return
        try:
            history = await asyncio.to_thread(read_history, view.config)
        except FaucetError as error:
            self.notify(explain(error), title="Cannot read the ledger", severity="error")
            return
        chosen = await self.app.push_screen_wait(PastBackfills(history))
        if chosen == FILL_GAPS:
            self._plan_gaps(everywhere=True)
        elif chosen:
            self._choose(chosen)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        # The button may be gone in a moment, and the keys with it.
        self._windows.focus_main()
        await self.run_action(event.button.id or "")

    async def on_click(self, event: events.Click) -> None:
        if action := event.style.meta.get(LINK):
            await self.run_action(action)

    def on_range_form_changed(self) -> None:
        self._form_used = True
        self._planner.replan()

    @property
    def _ledger_id(self) -> str:
        return self._planner.view.status.ledger_id

    @property
    def _worker(self) -> RunSnapshot | None:
        latest, without_plan = self._workers.of(self._ledger_id), self._workers.without_plan
        # A worker that is starting or was refused has no plan, and is shown until the form is edited.
        return (
            latest
            if (latest and latest.progress.live) or not without_plan or self._form.edited
            else without_plan
        )

    @property
    def _status(self) -> BackfillStatus:
        """Returns the status from the worker's snapshot while it is live, and from the ledger afterwards."""
        stored, plan, worker = self._planner.view.status, self._planner.view.plan, self._worker
        backfill = worker.progress.backfill if worker else None
        if not (plan and worker and backfill and len(backfill.states) == len(stored.states)):
            return stored
        if worker.progress.live:
            figures = replace(stored, rows=worker.progress.rows_written, seconds_left=backfill.eta_s)
            return replace(figures, states=backfill.states, launched=True, live=True)
        if isinstance(plan.pipeline.state, MemoryStateConfig):
            return replace(stored, states=backfill.states.replace("r", "q"))
        return stored

    def _choose(self, ledger_id: str) -> None:
        self._form_used = False
        self._planner.choose(ledger_id)

    def _plan_gaps(self, *, everywhere: bool) -> None:
        coverage = self._planner.view.coverage
        bounds = zip(("start", "end"), coverage.bounds, strict=True) if coverage and everywhere else ()
        self._planner.propose({"fill_gaps": "yes", **dict(bounds)})

    def _steer(self, command: Callable[[BackfillSnapshot], SteerBackfill]) -> None:
        if (worker := self.watching) and worker.progress.backfill:
            self.post_message(SteerRequested(worker.id, command(worker.progress.backfill)))
        elif self._status.live:
            self.notify("It was started from another config file or machine. Steer it from there.")
        else:
            self.notify(f"This backfill is not running. {key_for(self.app, 'app.run')} starts it.")

    def _retry(self, window_id: str | None) -> None:
        if self._status.live:
            self._steer(lambda _: SteerBackfill(action="retry", unit=window_id))
        else:
            self.launch()

    @work(exclusive=True, group="start")
    async def _start(self, *, restart: bool) -> None:
        if self._form.fields["fill_gaps"] and not self._status.live:
            self._planner.propose({})  # What is missing now, not what was at an earlier launch.
        self._planner.replan()
        view = await self._planner.wait_for_view()
        plan, status = view.plan, self._status
        if plan is None:
            reason = view.error or view.idle_reason or "Type the From and To dates first."
            self.notify(reason, title="Nothing to launch", severity="warning")
            self._form.focus_first()
        elif status.live or self.watching:
            self.notify("This backfill is running. Cancel it, or wait for it to end.", severity="warning")
        elif (flags := await flags_to_start(self.app, plan, status, restart=restart)) is not None:
            self._form.write(fields_of(plan.request))
            self._planner.mark_launched(status.ledger_id)
            self.post_message(LaunchRequested("backfill", view.flags(flags)))
            self._windows.focus_main()

    def _on_plan_updated(self) -> None:
        self._draw()
        if self._planner.view.status.launched and self._form.has_focus_within and not self._form_used:
            self.focus_main()
        self._form_used |= self._planner.view.status.launched and not self._planner.slow

    def _draw(self) -> None:
        view, status, live = self._planner.view, self._status, self.watching
        others = sum(run is not live for run in self._workers.live)
        self._frame.show(view, status, slow=self._planner.slow, others_live=others)
        self._progress.show(status, self._worker)
        self._windows.display = view.plan is not None
        if view.plan is not None and view.config is not None:
            self._windows.show(view.config, view.plan, status, live.progress.partitions if live else ())

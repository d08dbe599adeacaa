"""The form and its plan, in one frame whose edge offers what is folded away."""

from functools import partial

from rich.text import Text
from textual.containers import VerticalGroup

from faucet_tui.console.backfill.actions import links
from faucet_tui.console.backfill.form import RangeForm
from faucet_tui.console.backfill.outlook import Outlook
from faucet_tui.console.backfill.standing import Standing
from faucet_tui.console.backfill.words import draw_plan
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.picture import Picture


class RangeFrame(VerticalGroup):
    DEFAULT_CSS = """
    RangeFrame {
        padding: 0 1;
        border: round $border-blurred;
        border-title-color: $text-muted;
        border-subtitle-color: $text-muted;
        &:focus-within { border: round $primary; border-title-color: $text-primary; }
    }
    """

    def __init__(self, form: RangeForm) -> None:
        self._form = form
        self._plan = Picture(id="plan")
        self._edges = (Text(), Text())
        super().__init__(form, self._plan)

    def show(self, outlook: Outlook, standing: Standing, *, slow: bool, others_live: int) -> None:
        self._plan.draw(partial(draw_plan, outlook, standing))
        form = self._form
        gaps = bool(form.fields["fill_gaps"])
        title = ("Gaps only" if gaps else "Range") + (" · planning…" if slow else "")
        offered = {}
        if others_live:
            offered["watch"] = f"{others_live:,} {'other ' if standing.live else ''}live"
        if outlook.past:
            offered["past"] = f"{outlook.past:,} past"
            offered["fill_gaps"] = "whole range" if gaps and not standing.known else "fill gaps"
        more = f"more ({form.more_set} set)" if form.more_set else "more"
        offered["more"] = "less" if form.unfolded else more
        edges = Text(title), links(offered, Palette.of(self.app))
        if edges != self._edges:
            self.border_title, self.border_subtitle = self._edges = edges

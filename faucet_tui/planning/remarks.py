"""What someone should know of a plan before launching it."""

from collections.abc import Iterator, Sequence, Set
from zoneinfo import ZoneInfo

from faucet_tui.config.advice.pipelines import BACKFILL_APPENDS
from faucet_tui.config.clock import UnitSpan
from faucet_tui.config.pipeline import Pipeline
from faucet_tui.core.text import counted
from faucet_tui.core.windows import Window
from faucet_tui.planning.moments import format_moment, midnight
from faucet_tui.planning.units import Units
from faucet_tui.state.config import MemoryStateConfig

_MANY_UNITS = 1000
_NAMED = 3
_END_TOKENS = {"backfill.end", "backfill.end_date", "backfill.end_unix"}


def warnings(
    pipeline: Pipeline, units: Sequence[UnitSpan], zone: ZoneInfo, source_tokens: Set[str]
) -> Iterator[str]:
    end = units[-1].end
    if source_tokens & _END_TOKENS == {"backfill.end_date"} and midnight(end, zone) is None:
        yield (
            f"the source's ${{backfill.end_date}} cannot name {end:%H:%M}, so {end.date()} is read whole "
            "or not at all; end the range at a midnight, or use ${backfill.end}"
        )
    if len(units) > _MANY_UNITS:
        yield f"{len(units):,} units is a lot, and each reads the source anew; a longer window makes fewer"
    if not (pipeline.replacing or pipeline.sink.idempotent):
        yield BACKFILL_APPENDS
    if isinstance(pipeline.state, MemoryStateConfig):
        yield "the state is in memory, so this backfill cannot be resumed; use state of type file"


def notes(units: Units, window: Window | None, zone: ZoneInfo) -> Iterator[str]:
    if window:
        if window.unit in ("d", "w"):
            yield from _clock_changes(units, len(units) - units.clipped, window)
        if units.clipped:
            yield f"the last window is shorter than {window}"
    yield f"{format_moment(units[-1].end, zone)} is not included"


def _clock_changes(units: Units, whole: int, window: Window) -> Iterator[str]:
    seconds = (length.total_seconds() for length in units.lengths())
    odd = [pair for pair in zip(range(whole), seconds, strict=False) if pair[1] != window.nominal_seconds]
    for at, length in odd[:_NAMED]:
        yield f"{units[at].start.date()} lasts {length / 3600:g}h"
    if len(odd) > _NAMED:
        yield f"the clocks change in {counted(len(odd) - _NAMED, 'more window')}"

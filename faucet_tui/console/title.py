"""The terminal's title, which shows from another window or a tmux status line."""

from collections.abc import Callable, Sequence

from faucet_tui.console.facts import Fact, run_facts
from faucet_tui.console.literal import literal
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.text import shorten

_SAVE, _RESTORE = "\x1b[22;0t", "\x1b[23;0t"
_MOST_FACTS = 2


def title_of(name: str, runs: Sequence[RunSnapshot], otherwise: Fact) -> str:
    """The state comes first, since a narrow tab cuts the end. Rates and ages would only flicker."""
    said = sorted(
        (fact.rank, (run.progress.live and fact.brief) or fact.text)
        for run, fact in zip(runs, run_facts(runs, now=0), strict=True)
    )
    states = list(dict.fromkeys(words for _, words in said))[:_MOST_FACTS] or [otherwise.text]
    return " · ".join(filter(None, [*states, name]))


class TerminalTitle:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._shown: str | None = None

    def show(self, title: str) -> None:
        if title != self._shown:
            words = "".join(filter(str.isprintable, literal(shorten(title, 200))))
            self._write(f"{_SAVE if self._shown is None else ''}\x1b]2;{words}\x1b\\")
            self._shown = title

    def restore(self) -> None:
        if self._shown is not None:
            # A terminal that keeps no earlier title is left with none, rather than a stale alarm.
            self._write(f"\x1b]2;\x1b\\{_RESTORE}")
            self._shown = None

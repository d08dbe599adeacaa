"""Lists a config's errors and warnings."""

from collections.abc import Sequence
from pathlib import Path

from rich.style import Style
from rich.table import Table
from rich.text import Text
from textual.widgets import OptionList

from faucet_tui.config.syntax.diagnostics import Diagnostic
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.hints import hint
from faucet_tui.core.blocks import Severity

_MAX_LISTED = 100


def mark_of(severity: Severity, palette: Palette) -> tuple[str, Style]:
    return ("✗", palette.bad) if severity == "error" else ("!", palette.warn)


class Problems(OptionList):
    DEFAULT_CSS = """
    Problems, Problems:focus {
        display: none; height: auto; max-height: 40%; padding: 0;
        border: round $border-blurred; background: $background;
        background-tint: transparent; border-title-color: $foreground-muted;
        & > .option-list--option { padding: 0 1; }
    }
    Problems:focus { border: round $primary; }
    Problems:blur > .option-list--option-highlighted { background: $surface; text-style: none; }
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self.listed: list[Diagnostic] = []

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())

    def in_this_file(self, diagnostic: Diagnostic) -> bool:
        """Tells whether the diagnostic is in the file being edited."""
        return Path(diagnostic.file) == self._path

    def to_fix(self, line: int, column: int) -> Diagnostic | None:
        """Picks the problem to fix: the focused list's, else the cursor's, else the next with a fix."""
        if self.has_focus and self.highlighted is not None:
            return self.listed[self.highlighted]
        here = [each for each in self.listed if self.in_this_file(each)]
        if on_line := [each for each in here if each.line == line]:
            return min(on_line, key=lambda each: (not each.fix, not each.column <= column <= each.end_column))
        fixable = (each for each in here if each.fix)
        return min(fixable, key=lambda each: (each.line < line, each.line, each.column), default=None)

    def show(self, diagnostics: Sequence[Diagnostic]) -> None:
        ordered = sorted(diagnostics, key=self._rank)
        truncated = len(ordered) > _MAX_LISTED
        self.border_title = (
            f"Problems: the first {_MAX_LISTED} of {len(ordered):,}" if truncated else "Problems"
        )
        if ordered[:_MAX_LISTED] != self.listed:
            self.listed = ordered[:_MAX_LISTED]
            self._draw()

    def _rank(self, each: Diagnostic) -> tuple[bool, str, int, int]:
        return each.severity != "error", each.file_from(self._path) or "", each.line, each.column

    def _draw(self) -> None:
        palette = Palette.of(self.app)
        places = [f"{each.line}:{each.column}" for each in self.listed]
        rows = []
        for each, place in zip(self.listed, places, strict=True):
            file = each.file_from(self._path)
            elsewhere = Text.assemble((sanitize(file), palette.accent), ": ") if file else Text()
            row = Table.grid(padding=(0, 1))
            row.add_column(width=1)
            row.add_column(width=max(map(len, places)) + 1)
            row.add_column(overflow="fold")
            row.add_row(
                Text(*mark_of(each.severity, palette)),
                Text(place, palette.muted),
                elsewhere + Text(sanitize(each.message)) + self._fix_hint(each, palette),
            )
            rows.append(row)
        self.set_options(rows)
        self.display = bool(rows)

    def _fix_hint(self, diagnostic: Diagnostic, palette: Palette) -> Text:
        if diagnostic.fix is None or not self.in_this_file(diagnostic):
            return Text()
        label = sanitize(diagnostic.fix.label)
        return Text.assemble("  ", hint("config.fix", label, palette))

"""Explains the key or token at the cursor, in a side pane or, on a narrow screen, in two lines."""

from textual.content import Content
from textual.widgets import Static

from faucet_tui.config.assist.help import Help
from faucet_tui.console.config.actions import COMMANDS
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.hints import hint_line
from faucet_tui.core.text import shorten

_MUTED = "$foreground-muted"
_HINTS = {"suggest": "suggest", "find": "find", "go_to_line": "go to line", "edit_outside": "$EDITOR"}


class HelpPane(Static):
    DEFAULT_CSS = """
    HelpPane {
        height: 40%; min-height: 8; max-height: 16; padding: 0 1;
        border: round $border-blurred; border-title-color: $foreground-muted;
    }
    """

    BORDER_TITLE = "Help"

    def show(self, entry: Help | None) -> None:
        if entry is None:
            lines = [Content.styled("Put the cursor on a key or a token to see what it means.\n", _MUTED)]
            lines += _keys(self)
        else:
            body = Content("\n" + sanitize(entry.body, keep="\n")) if entry.body else Content()
            lines = [_title(entry), _attributes(entry), _value(entry), body]
        self.update(Content("\n").join(line for line in lines if line), layout=False)


class HelpLines(Static):
    DEFAULT_CSS = "HelpLines { height: 2; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def show(self, entry: Help | None) -> None:
        if entry is None:
            first = _keys(self)
            second = []
        else:
            first = [_title(entry), _attributes(entry)]
            second = [_value(entry), Content(sanitize(" ".join(entry.body.split())))]
        lines = (Content("  ").join(part for part in parts if part) for parts in (first, second))
        self.update(Content("\n").join(lines), layout=False)


def _keys(pane: Static) -> list[Content]:
    keys = Palette.of(pane.app).keys
    return [
        hint_line(f"{keys.hint(each.id, each.key)} {_HINTS[each.action]}")
        for each in COMMANDS
        if each.action in _HINTS
    ]


def _title(entry: Help) -> Content:
    return Content.styled(sanitize(entry.title), "bold $primary")


def _attributes(entry: Help) -> Content:
    return Content.styled(sanitize(entry.facts), _MUTED)


def _value(entry: Help) -> Content:
    if entry.value is None:
        return Content()
    return Content.assemble(("now ", _MUTED), (shorten(sanitize(entry.value), 120), "$success"))

"""What the key or token at the cursor means: as a pane, or as two lines where there is no room for one."""

from textual.content import Content
from textual.widgets import Static

from faucet_tui.config.assist.help import Help
from faucet_tui.console.config.actions import COMMANDS
from faucet_tui.console.escaping import literal
from faucet_tui.console.palette import Palette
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

    def show(self, about: Help | None) -> None:
        if about is None:
            lines = [Content.styled("Put the cursor on a key or a token to see what it means.\n", _MUTED)]
            lines += [
                Content.assemble((f"{key:<12}", "$primary"), (what, _MUTED)) for key, what in _keys(self)
            ]
        else:
            body = Content("\n" + literal(about.body, keep="\n")) if about.body else Content()
            lines = [_title(about), _facts(about), _value(about), body]
        self.update(Content("\n").join(line for line in lines if line), layout=False)


class HelpLines(Static):
    DEFAULT_CSS = "HelpLines { height: 2; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def show(self, about: Help | None) -> None:
        if about is None:
            first = [Content.assemble((key, "$primary"), " ", (what, _MUTED)) for key, what in _keys(self)]
            second = []
        else:
            first = [_title(about), _facts(about)]
            second = [_value(about), Content(literal(" ".join(about.body.split())))]
        lines = (Content("  ").join(part for part in parts if part) for parts in (first, second))
        self.update(Content("\n").join(lines), layout=False)


def _keys(pane: Static) -> list[tuple[str, str]]:
    keys = Palette.of(pane.app).keys
    return [(keys.hint(each.id, each.key), _HINTS[each.action]) for each in COMMANDS if each.action in _HINTS]


def _title(about: Help) -> Content:
    return Content.styled(literal(about.title), "bold $primary")


def _facts(about: Help) -> Content:
    return Content.styled(literal(about.facts), _MUTED)


def _value(about: Help) -> Content:
    if about.value is None:
        return Content()
    return Content.assemble(("now ", _MUTED), (shorten(literal(about.value), 120), "$success"))

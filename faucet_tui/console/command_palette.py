"""Fills the command palette: one line for each command that applies now, the current tab's first."""

from textual.app import SystemCommand
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

_TITLE_WIDTH = 19


class Commands(Provider):
    async def discover(self) -> Hits:
        for each in self.app.get_system_commands(self.screen):
            if each.discover:
                yield DiscoveryHit(_line(Content(each.title), each), each.callback, each.title)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for each in self.app.get_system_commands(self.screen):
            # A match in the explanation ranks below any match in a title.
            score = matcher.match(each.title) or 0.01 * (query.lower() in each.help.lower())
            if score:
                yield Hit(score, _line(matcher.highlight(each.title), each), each.callback, each.title)


def _line(title: Content, command: SystemCommand) -> Content:
    padding = " " * max(2, _TITLE_WIDTH - title.cell_length)
    return Content.assemble(title, padding, (command.help, "not bold $foreground-muted"))

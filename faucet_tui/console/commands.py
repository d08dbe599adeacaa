"""Collects the actions that apply to a part of the screen now, for the command palette and the help."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.actions import parse
from textual.binding import Binding
from textual.dom import DOMNode
from textual.widget import Widget


class Command(NamedTuple):
    binding: Binding
    node: DOMNode
    """The widget, screen or app whose action it is."""

    @property
    def enabled(self) -> bool:
        namespace, name, parameters = parse(self.binding.action)
        return bool((self.node.app if namespace == "app" else self.node).check_action(name, parameters))

    async def run(self) -> bool:
        return await self.node.app.run_action(self.binding.action, self.node)


def bindings_of(node: DOMNode) -> Iterator[Command]:
    """Yields the bindings that the console's own classes give the node, one for each key."""
    ours = (cls for cls in type(node).__mro__ if not cls.__module__.startswith("textual"))
    for binding in Binding.make_bindings(each for cls in ours for each in vars(cls).get("BINDINGS", ())):
        yield Command(binding, node)


def focus_path(root: Widget) -> list[DOMNode]:
    """Lists the focused widget and its ancestors up to `root`, or only `root` if the focus is elsewhere."""
    focused = root.screen.focused
    path = focused.ancestors_with_self if focused else []
    return path[: path.index(root) + 1] if root in path else [root]


def commands_of(root: Widget) -> Iterator[Command]:
    """Yields each enabled, documented action of the focused widget and its ancestors, once."""
    seen = set()
    for node in focus_path(root):
        for command in bindings_of(node):
            binding = command.binding
            if binding.id and binding.tooltip and binding.id not in seen and command.enabled:
                seen.add(binding.id)
                yield command

"""A config as indented lines, for when the parser's view of it is not the author's."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from faucet_tui.config.diagnostics import ConfigFile

_LINE = re.compile(r"(?:^|(?<=\r))([ \t]*)([^\s#][^\r\n]*)", re.MULTILINE)
_KEY = re.compile(
    r"""([\w.<-]+|"[^"]*"|'[^']*') *:(?:\s+|$)(?:&\S+\s*)?(?:(#|$)|([|>][-+0-9]*\s*(?:#|$)))?"""
)


class Line(NamedTuple):
    """One that is neither blank nor a comment."""

    number: int
    start: int
    margin: str
    words: str
    key: str | None
    opens: bool
    """Its value is on the lines below."""
    opens_text: bool

    @property
    def indent(self) -> int:
        return len(self.margin.expandtabs(2))

    @property
    def is_item(self) -> bool:
        return self.words.startswith("- ")


class Layout:
    def __init__(self, file: ConfigFile) -> None:
        self.lines: list[Line] = []
        for found in _LINE.finditer(file.text):
            key = _KEY.match(found[2])
            opens, opens_text = (key[2] is not None, bool(key[3])) if key else (False, False)
            number, name = file.position(found.start())[0], key and key[1]
            self.lines.append(
                Line(
                    number, found.start(), found[1], found[2].rstrip(), name, opens or opens_text, opens_text
                )
            )

    def above(self, at: int) -> Iterator[Line]:
        """The line before the one at `at`, then each that holds it, outwards."""
        least = None
        for earlier in range(at - 1, -1, -1):
            line = self.lines[earlier]
            if least is None or line.indent < least:
                least = line.indent
                yield line
            if not least:
                return

    def in_text(self, at: int) -> bool:
        """Whether it is part of a `|` or `>` value."""
        return any(each.opens_text and each.indent < self.lines[at].indent for each in self.above(at))

    @cached_property
    def step(self) -> int:
        """By how much this file mostly indents."""
        steps = Counter(
            b.indent - a.indent for a, b in pairwise(self.lines) if a.opens and b.indent > a.indent
        )
        return max(sorted(steps), key=steps.__getitem__, default=2)

    @cached_property
    def _has_flush_lists(self) -> bool:
        """Whether this file starts a list's items right under their key."""
        return any(a.opens and b.is_item and a.indent == b.indent for a, b in pairwise(self.lines))

    def indents(self, at: int) -> list[int]:
        """Where the lines above let this one start."""
        if not at:
            return [0]
        previous = self.lines[at - 1]
        if previous.opens:
            following = (each.indent for each in self.lines[at + 1 : at + 3])
            return sorted(
                {previous.indent + self.step, *(each for each in following if each > previous.indent)}
            )
        found = [each.indent for each in self.above(at)]
        return [previous.indent + 2, *found] if previous.is_item else found

    def oddness(self, at: int, count: int = 1, shift: int = 0) -> int:
        """How unlike the rest of the file `count` lines would sit between their neighbours, once shifted."""
        first, last = self.lines[at], self.lines[at + count - 1]
        odd = 1 if (first.indent + shift) % self.step else 0
        if at:
            odd += self._odd_pair(self.lines[at - 1], first, shift)
        else:
            odd += bool(first.indent + shift)
        if at + count < len(self.lines):
            odd += self._odd_pair(last, self.lines[at + count], -shift)
        return odd

    def _odd_pair(self, upper: Line, lower: Line, shift: int) -> int:
        step = lower.indent + shift - upper.indent
        if upper.is_item:
            key = _KEY.match(upper.words, 2)
            return 2 if step > 2 and key and key[2] is None and not key[3] else 0
        if upper.opens and lower.is_item and step == 0 and self._has_flush_lists:
            return 0
        if upper.opens:
            return 0 if step == self.step else 1 if step > 0 else 2
        return 2 if step > 0 else 0

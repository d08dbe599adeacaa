"""Finds the one layout mistake behind a config's errors, by trying each small repair."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from faucet_tui.config.syntax.diagnostics import (
    ConfigFile,
    Diagnostic,
    Fix,
    Reading,
    Span,
    diagnostic,
    in_order,
)
from faucet_tui.core.sizes import KIB
from faucet_tui.core.text import counted

_LINE = re.compile(r"(?:^|(?<=\r))([ \t]*)([^\s#][^\r\n]*)", re.MULTILINE)
_KEY = re.compile(
    r"""([\w.<-]+|"[^"]*"|'[^']*') *:(?:\s+|$)(?:&\S+\s*)?(?:(#|$)|([|>][-+0-9]*\s*(?:#|$)))?"""
)

_NO_COLON = re.compile(r"([A-Za-z_][\w.-]*)(:(?=\S)| *[=;] *| +(?!#)|(?= +#|$))")
# Each trial is a whole load, so a long config gets fewer.
_MOST_TRIALS, _FEWEST_TRIALS, _LINES_TRIED = 24, 3, 1600
_LONGEST_TEXT = 256 * KIB
_REACH = 60
# No one slip is behind more errors than this.
_MOST_FAULTS = 500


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


# Finds the one slip of layout behind a config's errors, by trying each small repair.
# A parser stops lines after a wrong indent or a lost colon, or reads on and finds many things missing. The
# repair that leaves the fewest errors tells what the author meant.


class _Repair(NamedTuple):
    line: Line
    fix: Fix
    indent: int | None = None
    """None if it mends a colon."""


def explain_slip(file: ConfigFile, written: Reading, read: Callable[[str], Reading]) -> list[Diagnostic]:
    """The diagnostics of `written`, with one for the slip, if there is one, in the place of all it caused."""
    if not 0 < len(written.faults_in(file)) <= _MOST_FAULTS or len(file.text) > _LONGEST_TEXT:
        return written.diagnostics
    layout = Layout(file)
    trials = max(_FEWEST_TRIALS, min(_MOST_TRIALS, _LINES_TRIED // (len(layout.lines) + 1)))
    best: tuple[tuple[bool, int], _Repair, Reading] | None = None
    for repair in islice(_repairs(file, layout, written), trials):
        mended = read(repair.fix.applied(file.text))
        cost = (not mended.parsed, len(mended.faults))
        if _is_better(file, repair, mended, written) and (best is None or cost < best[0]):
            best = cost, repair, mended
            if not mended.faults:
                break
    if best is None:
        return written.diagnostics
    _, repair, mended = best
    # On the mended lines, columns are no longer those of the text.
    others = [
        each
        for each in mended.diagnostics
        if not _touches(file, each, repair.fix) and each.severity == "error"
    ]
    return in_order([_describe(file, repair, written, mended), *others])


def _touches(file: ConfigFile, found: Diagnostic, fix: Fix) -> bool:
    ranges: list[Diagnostic | Fix] = [found, found.fix] if found.fix else [found]
    return found.file == str(file.path) and any(
        each.line <= fix.end_line and fix.line <= each.end_line for each in ranges
    )


def _is_better(file: ConfigFile, repair: _Repair, mended: Reading, written: Reading) -> bool:
    number = repair.line.number
    certain = repair.indent is None or "\t" in repair.line.margin
    if not mended.parsed:
        # With a second slip further down, only one that is certain can be told.
        stops = [max((each.line for each in one.faults_in(file)), default=0) for one in (written, mended)]
        return certain and not written.parsed and stops[0] == number < stops[1] - 1
    if not written.parsed:
        # A move that only makes the key a stranger where it lands is not what was meant.
        stranger = any(each.line == number and each.code == "unknown-key" for each in mended.faults_in(file))
        return certain or not stranger
    # A mapping that takes any key, such as `vars`, would otherwise be the cure for every unknown one.
    if (file.path, number) not in mended.known_keys and repair.indent is not None:
        return False
    if repair.indent is None and (file.path, number) in mended.known_keys:
        return len(mended.faults) <= len(written.faults)
    return len(mended.faults) < len(written.faults)


def _repairs(file: ConfigFile, layout: Layout, written: Reading) -> Iterator[_Repair]:
    """The likeliest first."""
    lines, faults = layout.lines, written.faults_in(file)
    blamed = {each.line for each in faults if each.code != "invalid-value"}
    last = max(each.line for each in faults) if not written.parsed else faults[0].line
    near = sorted(range(len(lines)), key=lambda at: (abs(lines[at].number - last), at))[:_REACH]
    if not written.parsed:
        near = [at for at in near if lines[at].number <= last]
        yield from _without_tabs(file, lines)
    for at in near:
        if not lines[at].key and not layout.in_text(at):
            yield from _with_colon(file, lines[at])
    moves = [
        (at, group, indent)
        for at in near
        if lines[at].number in blamed or "\t" in lines[at].margin or layout.oddness(at)
        if not _is_repeated(lines, at)
        for group in _groups(file, lines[at:], written)
        for indent in layout.indents(at)
    ]

    def unlikeliness(move: tuple[int, list[Line], int]) -> tuple[int, int, int]:
        at, group, indent = move
        shift = indent - lines[at].indent
        return layout.oddness(at, len(group), shift) - layout.oddness(at, len(group)), len(group), abs(shift)

    for _, group, indent in sorted(moves, key=unlikeliness):
        yield from _moved(file, group, indent)


def _is_repeated(lines: list[Line], at: int) -> bool:
    """A line written twice is that, though its key may also fit at another depth."""
    near = [(line.margin, line.words) for line in lines[max(0, at - 1) : at + 2]]
    return near.count((lines[at].margin, lines[at].words)) > 1


def _groups(file: ConfigFile, lines: list[Line], written: Reading) -> Iterator[list[Line]]:
    """The first line alone, with those that it holds, and with the strays beside it too."""
    first, rest = lines[0], lines[1:]
    yield [first]
    held = list(takewhile(lambda line: line.indent > first.indent, rest))
    if held and first.opens:
        yield [first, *held]
    strays = list(
        takewhile(
            lambda line: (
                line.indent > first.indent
                or (line.indent == first.indent and (file.path, line.number) not in written.known_keys)
            ),
            rest,
        )
    )
    if len(strays) > len(held):
        yield [first, *strays]


def _with_colon(file: ConfigFile, line: Line) -> Iterator[_Repair]:
    if found := _NO_COLON.match(line.words):
        start = line.start + len(line.margin)
        label = "Add a space after the colon" if found[2] == ":" else "Add the colon"
        text = ": " if found[2] else ":"
        yield _Repair(line, Span(file, start + found.start(2), start + found.end(2)).fix(label, text))


def _without_tabs(file: ConfigFile, lines: list[Line]) -> Iterator[_Repair]:
    tabbed = [line for line in lines if "\t" in line.margin]
    for width in (2, 4, 8) if len(tabbed) > 1 else ():
        indents = [len(line.margin.expandtabs(width)) for line in tabbed]
        yield _reindented(file, tabbed, indents, "Indent with spaces")


def _moved(file: ConfigFile, lines: list[Line], indent: int) -> Iterator[_Repair]:
    shift = indent - lines[0].indent
    if shift or "\t" in lines[0].margin:
        what = "this line" if len(lines) == 1 else f"these {len(lines)} lines"
        label = f"Indent {what} by {counted(indent, 'space')}" if indent else f"Move {what} to the margin"
        yield _reindented(file, lines, [line.indent + shift for line in lines], label)


def _reindented(file: ConfigFile, lines: list[Line], indents: list[int], label: str) -> _Repair:
    pieces, done = [], lines[0].start
    for line, indent in zip(lines, indents, strict=True):
        pieces += [file.text[done : line.start], " " * indent]
        done = line.start + len(line.margin)
    return _Repair(lines[0], Span(file, lines[0].start, done).fix(label, "".join(pieces)), indents[0])


def _describe(file: ConfigFile, repair: _Repair, written: Reading, mended: Reading) -> Diagnostic:
    line, code = repair.line, "syntax"
    start = line.start + len(line.margin)
    span, keys = (
        Span(file, start, start + len(line.words)),
        mended.known_keys.get((file.path, line.number), ()),
    )
    if repair.indent is None:
        message = "this line needs a colon and a space after its key"
    elif "\t" in line.margin:
        span, message = Span(file, line.start, start), "YAML does not indent with tabs; use spaces"
    else:
        message = f"the indentation here must be {repair.indent}, not {line.indent}"
        if keys:
            parents = [key for key in keys[:-1] if isinstance(key, str)]
            home = f"under {parents[-1]!r}" if parents else "at the top level"
            message = (
                f"{keys[-1]!r} belongs {home}, so its indentation must be {repair.indent}, not {line.indent}"
            )
        if written.parsed and line.key:
            span, code = Span(file, start, start + len(line.key)), "unknown-key"
    return diagnostic(span, keys, code, message, fix=repair.fix)

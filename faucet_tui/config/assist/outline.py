"""Outlines the keys of a text that need not parse, and finds the cursor among them.

It goes by indentation and brackets, without recursion, and accepts any text.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

On = Literal["key", "word", "value", "text"]

_QUOTED = r""""(?>(?:[^"\\\r\n]|\\[^\r\n])*)"?|'(?>(?:[^'\r\n]|'')*)'?"""
_COLON = re.compile(r"[ \t]*:")
_LINE = re.compile(r"([ \t]*)([^\r\n]*)(?:\r\n?|\n)?")
_SIMPLE_LINE = re.compile(r"""( *)(\w+): +([^\s"'#&!\[{][^#\r\n]*)\r?\n""")
_DASH = re.compile(r"-(?:[ \t]+|$)")
_KEY = re.compile(rf"""((?>{_QUOTED})|[^\s"'#\[{{][^#]*?):(?:[ \t]+|$)""")
_NOTES = re.compile(r"(?:[&!]\S*(?:[ \t]+|$))*")
_SCALAR = re.compile(rf"{_QUOTED}|(?>(?:[^#]|(?<=\S)#)*)")
_FLOW = re.compile(
    r"(?P<gap>[ \t]+|[&!][^\s,\[\]{}]*)|(?P<line>[\r\n]+[ \t]*)|(?P<comment>#[^\r\n]*)|(?P<sign>[,:\[\]{}])"
    rf"|(?P<word>{_QUOTED}|(?>(?:\$\{{[^\s,{{}}]*\}}?|[^:#,\[\]{{}}\r\n]|(?<=\S)#|:(?=[^\s,\[\]{{}}]))+))"
)


@dataclass(slots=True, eq=False)
class Branch:
    """Represents a key or a list item, with what is written under it."""

    key: str | int
    parent: "Branch | None"
    column: int
    value: str = ""
    """Its scalar's first line without quotes, or its opening bracket."""
    children: "dict[str | int, Branch]" = field(default_factory=dict)

    @property
    def level(self) -> int:
        """Gives its nesting rank. A list's dashes may be in the column of its key, and still be under it."""
        return 2 * self.column + isinstance(self.key, int)

    def add(self, key: str | int, column: int) -> "Branch":
        branch = self.children[key] = Branch(key, self, column)
        return branch

    def trail(self) -> "list[Branch]":
        """Lists the branches from the root down to this one."""
        trail = [self]
        while above := trail[-1].parent:
            trail.append(above)
        return trail[::-1]


@dataclass(frozen=True, slots=True)
class Cursor:
    """Locates the word at the cursor, which may be empty. `start` and `end` include its quotes."""

    on: On
    """`branch`'s key or value, a word under it that has no colon yet, or a later line of its value."""
    branch: Branch
    start: int
    end: int
    flow: bool = False


def unquoted(word: str) -> str:
    return word[1:].removesuffix(word[0]) if word.startswith(("'", '"')) else word.rstrip()


class Outline:
    def __init__(self, text: str, offset: int) -> None:
        self.text = text
        self.offset = offset
        self.root = Branch("", None, -1)
        self.cursor: Cursor | None = None
        self._open = [self.root]
        at = int(text.startswith("\ufeff"))
        while True:
            at = self._simple_lines(at)
            line = _LINE.match(text, at)
            assert line
            resume = self._line(at, line.start(2), line.end(2))
            if line.end(2) == len(text) or resume > len(text):
                break
            at = max(line.end(), resume)

    def _simple_lines(self, at: int) -> int:
        """Reads a run of `key: text` lines in one mapping quickly, as long configs are mostly those."""
        top, text, offset = self._open[-1], self.text, self.offset
        if top.parent is None or not isinstance(top.key, str):
            return at
        parent, column = top.parent, top.column
        while (line := _SIMPLE_LINE.match(text, at)) and len(line[1]) == column:
            if at <= offset < line.end():
                break
            key, at = line[2], line.end()
            top = parent.children[key] = Branch(key, parent, column, line[3].rstrip(), {})
        self._open[-1] = top
        return at

    def _line(self, line: int, at: int, end: int) -> int:
        """Reads one line. Returns the offset to resume at, if brackets took more lines."""
        text, top = self.text, self._open[-1]
        if at == end:
            if line <= self.offset <= end:
                self._blank(self.offset - line)
        elif top.value and at - line > top.column and top is not self.root:
            if top.value not in "[{" and (text[at] != "#" or top.value[0] in "|>"):
                self._see("text", top, at, end)
        elif text[at] != "#" and not text.startswith(("---", "..."), line):
            return self._entry(line, at, end)
        return 0

    def _blank(self, column: int) -> None:
        owner = next(branch for branch in reversed(self._open) if branch.column < column)
        self._see("text" if owner.value else "word", owner, self.offset, self.offset)

    def _entry(self, line: int, at: int, end: int) -> int:
        text = self.text
        while text.startswith("-", at) and (dash := _DASH.match(text, at, end)):
            owner = self._owner(2 * (at - line) + 1)
            self._open.append(owner.add(len(owner.children), at - line))
            at = dash.end()
        owner = self._owner(2 * (at - line))
        if not (key := _KEY.match(text, at, end)):
            return self._value("word", owner, at, end)
        branch = owner.add(unquoted(key[1]), at - line)
        self._open.append(branch)
        self._see("key", branch, at, key.end(1))
        if key.end(1) < self.offset < key.end():
            self._see("value", branch, self.offset, self.offset)
        return self._value("value", branch, key.end(), end)

    def _owner(self, level: int) -> Branch:
        while self._open[-1].level >= level:
            self._open.pop()
        return self._open[-1]

    def _value(self, on: On, branch: Branch, at: int, end: int) -> int:
        text = self.text
        if text.startswith(("&", "!"), at) and (notes := _NOTES.match(text, at, end)):
            at = notes.end()
        if text.startswith(("{", "["), at):
            return self._flow(branch, at)
        scalar = _SCALAR.match(text, at, end)
        assert scalar
        if on == "value":
            branch.value = unquoted(scalar[0])
        self._see(on, branch, at, scalar.end())
        return 0

    def _flow(self, owner: Branch, start: int) -> int:
        """Reads brackets to their end or, if they are never closed, to a line that is indented too little."""
        brackets = _Brackets(self, owner)
        for token in _FLOW.finditer(self.text, start):
            kind = token.lastgroup
            if kind == "line" and self._ends_flow(token, owner):
                brackets.gap(token.start(), token.start())
                return token.end() - len(token[0].lstrip("\r\n"))
            if kind == "word":
                brackets.word(token)
            elif kind == "sign":
                brackets.gap(token.start(), token.start())
                if not brackets.sign(token[0]):
                    rest = _LINE.match(self.text, token.end())
                    assert rest
                    return rest.end() + (rest.end(2) == len(self.text))
            elif kind != "comment":
                brackets.gap(token.start(), token.end())
        if "#" not in self.text[self.text.rfind("\n") + 1 :]:
            brackets.gap(len(self.text), len(self.text))
        return len(self.text) + 1

    def _ends_flow(self, line: re.Match[str], owner: Branch) -> bool:
        column = len(line[0].lstrip("\r\n"))
        return column <= owner.column and self.text[line.end() : line.end() + 1] not in "]}#\r\n"

    def _see(self, on: On, branch: Branch, start: int, end: int) -> None:
        if start <= self.offset <= end:
            self.mark(on, branch, start, end, flow=False)

    def mark(self, on: On, branch: Branch, start: int, end: int, *, flow: bool) -> None:
        end = max(self.offset, start + len(self.text[start:end].rstrip()))
        self.cursor = Cursor(on, branch, start, end, flow)


class _Brackets:
    """Tracks the position inside flow-style brackets."""

    def __init__(self, outline: Outline, owner: Branch) -> None:
        self._outline = outline
        self._open: list[Branch] = []
        self._current: Branch | None = owner
        """The key or item whose value is next. None where a key is."""
        self._done = False
        """Whether only a comma or a closing bracket may follow."""

    def sign(self, sign: str) -> bool:
        """Reads a punctuation mark, and tells whether a bracket is still open."""
        if sign in "[{":
            opened = self._current or Branch("", self._open[-1], 0)
            opened.value = sign
            self._open.append(opened)
        if sign in "]}":
            self._open.pop()
            self._done = True
        elif sign == ":":
            self._done = False
        else:
            inside, self._done = self._open[-1], False
            self._current = inside.add(len(inside.children), 0) if inside.value == "[" else None
        return bool(self._open)

    def word(self, token: re.Match[str]) -> None:
        outline, word = self._outline, unquoted(token[0])
        on: On
        if _COLON.match(outline.text, token.end()) and self._open[-1].value == "{":
            on, branch = "key", self._open[-1].add(word, 0)
            self._current = branch
        elif self._current and not self._done:
            on, branch = "value", self._current
            branch.value = word
        else:
            on, branch = "word", self._open[-1]
        self._done = True
        if token.start() <= outline.offset <= token.end():
            outline.mark(on, branch, *token.span(), flow=True)

    def gap(self, start: int, end: int) -> None:
        outline = self._outline
        if start <= outline.offset <= end and self._open and not self._done:
            branch = self._current or self._open[-1]
            outline.mark(
                "value" if self._current else "word", branch, outline.offset, outline.offset, flow=True
            )

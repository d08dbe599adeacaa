"""Between a file's exact text and what an editor can hold.

The editor knows one kind of line end, splits lines at form feeds and the like, and would send control
characters to the terminal. So it is given plain lines, and the rest is put back on the way out.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from faucet_tui.core.text import printable

_BOM = "\ufeff"
_LINE_END = re.compile(r"(\r\n|\r|\n)")
_CONTROLS = [code for code in range(0x2070) if printable(chr(code), keep="\t\n") != chr(code)]
# Plane 13 is unassigned, so text has no character there to be mistaken for a stand-in.
_STAND_INS = {code: 0xD0000 + code for code in _CONTROLS}
_ORIGINALS = {stand_in: code for code, stand_in in _STAND_INS.items()}
_PICTURES = {stand_in: 0x2400 + code if code < 0x20 else 0xFFFD for code, stand_in in _STAND_INS.items()}


def editable(text: str) -> str:
    """`text` with line feeds only, and a stand-in for each control character."""
    return _LINE_END.sub("\n", text).translate(_STAND_INS)


def pictured(line: str) -> str:
    """An editable line as it is shown: one visible cell for each stand-in."""
    return line.translate(_PICTURES)


class Spelling:
    """How one version of a file is written."""

    def __init__(self, original: str) -> None:
        self._bom = _BOM if original.startswith(_BOM) else ""
        body = original.removeprefix(_BOM)
        self.editable = editable(body)
        parts = _LINE_END.split(body)
        self._originals, ends = parts[::2], parts[1::2]
        self._usual_end = Counter(ends).most_common(1)[0][0] if ends else "\n"
        self._ends = [*ends, self._usual_end]

    def restore(self, edited: str) -> str:
        """The file's text after an edit. Every untouched line is as it was; a new one ends as most do."""
        before, after = self.editable.split("\n"), edited.split("\n")
        lines = [line.translate(_ORIGINALS) for line in after]
        ends = [self._usual_end] * len(after)
        for old, new in _counterparts(before, after):
            ends[new] = self._ends[old]
            if before[old] == after[new]:
                lines[new] = self._originals[old]
        ends[-1] = ""
        return self._bom + "".join(line + end for line, end in zip(lines, ends, strict=True))


def _counterparts(before: list[str], after: list[str]) -> Iterator[tuple[int, int]]:
    """Which old line each kept or rewritten line was."""
    head = _alike(before, after)
    tail = _alike(before[head:][::-1], after[head:][::-1])
    yield from ((at, at) for at in range(head))
    yield from ((len(before) - at, len(after) - at) for at in range(1, tail + 1))
    middle = SequenceMatcher(None, before[head : len(before) - tail], after[head : len(after) - tail])
    for _, old, old_end, new, new_end in middle.get_opcodes():
        yield from zip(range(head + old, head + old_end), range(head + new, head + new_end), strict=False)


def _alike(before: list[str], after: list[str]) -> int:
    differing = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(differing, min(len(before), len(after)))

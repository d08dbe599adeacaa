"""Substitutes spate's `${NAME}` variables into the text before parsing, so a value may be any YAML."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from faucet_tui.config.resolve.environment import Environment
from faucet_tui.config.syntax.diagnostics import ConfigFile, Findings, Span
from faucet_tui.config.syntax.parser import MAX_EXPANDED_TEXT, AbortLoad
from faucet_tui.config.syntax.passwords import register_passwords
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB

VARIABLE = re.compile(r"\$\$|\$\{([^}\r\n]*)(\}?)")
_PARTS = re.compile(r"([A-Za-z0-9_]+)(?::([-?])(.*))?")
_AFTER_SECRET_KEY = re.compile(r"""(?:password|secret)["']?\s*:\s*["']?\Z""")
# Stands for a variable that has no value, so that the rest of the file can still be checked.
_UNKNOWN = "unknown"


class _Substitution(NamedTuple):
    start: int
    end: int
    written: Span
    failed: bool


class Interpolated(ConfigFile):
    """Holds a file's text with its variables substituted, and maps its ranges back to the written text."""

    def __init__(self, written: ConfigFile, findings: Findings, environment: Environment) -> None:
        self._written = written
        self._substitutions: list[_Substitution] = []
        pieces, done, size = [], 0, 0
        for found in VARIABLE.finditer(written.text):
            span = Span(written, *found.span())
            value = _value(found, span, environment, findings)
            text = _UNKNOWN if value is None else value
            start = size + span.start - done
            pieces += [written.text[done : span.start], text]
            done, size = span.end, start + len(text)
            self._substitutions.append(_Substitution(start, size, span, value is None))
            if size > MAX_EXPANDED_TEXT:
                message = f"variables expand to more than {MAX_EXPANDED_TEXT // MIB} MiB; make them smaller"
                raise AbortLoad(span, "limit", message)
        super().__init__(written.path, "".join([*pieces, written.text[done:]]))

    def written(self, start: int, end: int) -> Span:
        """Maps a range to the written text, where any part of a variable's value is the whole variable."""
        first, last = self._written_index(start, closing=False), self._written_index(end, closing=True)
        return Span(self._written, first, last)

    def is_unresolved(self, span: Span) -> bool:
        """Tells whether a span holds a variable that was reported as having no value."""
        first, last = (bisect_left(self._substitutions, at, key=_start) for at in (span.start, span.end))
        return any(substitution.failed for substitution in self._substitutions[first:last])

    def _written_index(self, index: int, *, closing: bool) -> int:
        before = bisect_right(self._substitutions, index, key=_start)
        if not before:
            return index
        substitution = self._substitutions[before - 1]
        if index >= substitution.end:
            return substitution.written.end + index - substitution.end
        return (
            substitution.written.end if closing and index > substitution.start else substitution.written.start
        )


def _start(substitution: _Substitution) -> int:
    return substitution.start


def _value(found: re.Match[str], span: Span, environment: Environment, findings: Findings) -> str | None:
    """Gives a variable's value, or None once it has reported that there is none."""
    if found[0] == "$$":
        return "$"
    try:
        name, operator, argument = _split(found[1], closed=bool(found[2]))
        if operator == "-":
            _keep_secret(argument, span)
        value = _look_up(name, operator, argument, environment)
    except (ValueError, FaucetError) as error:
        findings.add(span, (), "token" if isinstance(error, ValueError) else "unresolved", str(error))
        return None
    _keep_secret(value, span)
    return value


def _split(inside: str, *, closed: bool) -> tuple[str, ...]:
    if "${" in inside:
        raise ValueError("a variable cannot hold another variable; is a } missing?")
    if not closed:
        raise ValueError("this variable is never closed; add }")
    parts = _PARTS.fullmatch(inside)
    if parts is None:
        raise ValueError(
            "in spate's shape a variable is ${NAME}, ${NAME:-fallback} or ${NAME:?message}; "
            "for a plain $ write $$"
        )
    return parts.groups("")


def _look_up(name: str, operator: str, argument: str, environment: Environment) -> str:
    value = (environment.get(name) or "") if operator else environment.value(name)
    if operator == "?" and not value:
        raise FaucetError(f"the variable {name} is empty or not set: {argument or 'give it a value'}")
    if "\n" in value or "\r" in value:
        raise FaucetError(f"the variable {name} holds a line break; give it a value of one line")
    return value or argument


def _keep_secret(value: str, span: Span) -> None:
    """Registers a password before parsing, which may split it at punctuation and take a piece for a key."""
    register_passwords(value)
    if _AFTER_SECRET_KEY.search(span.file.text[max(0, span.start - 80) : span.start]):
        for piece in (value, *re.findall(r"""[^\s,:#\[\]{}"']{3,}""", value)):
            secrets.register(piece)

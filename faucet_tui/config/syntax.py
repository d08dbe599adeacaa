"""Words and a place for text that is not YAML."""

import re

from ruamel.yaml.error import MarkedYAMLError

from faucet_tui.config.diagnostics import ConfigFile, Fix, Span

_PASTED_SPACE = re.compile("(?:^ *|:)(\xa0)", re.MULTILINE)
_INDENT = "this line does not fit the ones above; check its indentation and its quotes"


class Unreadable(Exception):
    """A mistake after which the rest of the file cannot be read."""

    def __init__(self, span: Span, code: str, message: str, fix: Fix | None = None) -> None:
        super().__init__(message)
        self.span = span
        self.code = code
        self.fix = fix


def explain_syntax(file: ConfigFile, error: MarkedYAMLError) -> Unreadable:
    span, message = _explain(file, error)
    fix = span.fix("Type a plain space", " ") if span.written.text == "\xa0" else None
    return Unreadable(span, "syntax", message, fix)


def _explain(file: ConfigFile, error: MarkedYAMLError) -> tuple[Span, str]:
    problem, context = str(error.problem), str(error.context)
    at = min(error.problem_mark.index, len(file.text)) if error.problem_mark else 0
    opened = error.context_mark.index if error.context_mark else at
    if file.text[at : at + 1] == "\t":
        return Span(file, at, at + 1), "YAML does not indent with tabs; use spaces"
    nearby = file.line(max(1, file.position(at)[0] - 1)).start
    if pasted := _PASTED_SPACE.search(file.text, nearby, at + 1):
        return Span(file, *pasted.span(1)), "this is a no-break space; type a plain one in its place"
    if "simple key" in context:
        return _rest_of_line(file, opened), "this line needs a colon and a space after its key"
    if "escape" in problem or "hex" in problem:
        return _rest_of_line(file, opened), "a backslash in double quotes starts an escape; double it"
    if "quoted scalar" in context:
        return _rest_of_line(file, opened), "this quote is never closed"
    if "flow" in context:
        return _in_brackets(file, opened, at)
    if "mapping values" in problem:
        return _stray_colon(file, at)
    if "block" in context and "scalar" not in context:
        return _rest_of_line(file, at), _INDENT
    if "cannot start any token" in problem or "alias" in context or "anchor" in context:
        return _rest_of_line(file, opened), "a value that starts with this character needs quotes"
    return _rest_of_line(file, at), f"this is not valid YAML: {problem}"


def _in_brackets(file: ConfigFile, opened: int, at: int) -> tuple[Span, str]:
    if token := re.compile(r"\$\{[^}\n]*\}?").match(file.text, max(at - 1, 0)):
        return Span(file, *token.span()), "inside { } or [ ], a value with a token needs quotes"
    if file.text[opened : opened + 1] not in ("{", "["):
        return _rest_of_line(file, at), "a value is missing here, or a bracket is never closed"
    opener = file.text[opened]
    closer = "}" if opener == "{" else "]"
    if file.text.count(opener, opened) > file.text.count(closer, opened):
        return Span(file, opened, opened + 1), f"this {opener} is never closed; add {closer}"
    return _rest_of_line(file, at), f"a comma or {closer} is missing before this"


def _stray_colon(file: ConfigFile, at: int) -> tuple[Span, str]:
    """The parser stops at the colon after the mistake, which is often on the line before."""
    number = file.position(at)[0]
    line = file.line(number)
    if ": " in file.text[line.start : at]:
        return _rest_of_line(file, at), "a value that holds a colon and a space needs quotes"
    for earlier in range(number - 1, 0, -1):
        words = file.line(earlier).text.strip()
        if words and not words.startswith("#"):
            if not re.search(r":(\s|$)", words):
                span = _rest_of_line(file, file.line(earlier).start)
                return span, "this line needs a colon and a space after its key"
            break
    return _rest_of_line(file, line.start), _INDENT


def _rest_of_line(file: ConfigFile, at: int) -> Span:
    at = min(at, max(len(file.text.rstrip()) - 1, 0))
    rest = Span(file, at, max(at, file.line(file.position(at)[0]).end)).text
    start = at + len(rest) - len(rest.lstrip())
    return Span(file, start, start + len(rest.strip()))

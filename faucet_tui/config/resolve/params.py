"""Gives each of `params` its value: the one from the command line, or else its default."""

from collections.abc import Callable, Mapping
from decimal import Decimal

from faucet_tui.config.clock import Clock
from faucet_tui.config.models.document import Param
from faucet_tui.config.syntax.diagnostics import Findings, Keys, Span
from faucet_tui.config.syntax.tree import Map, Part, Secret, Template, child, is_error_free, place
from faucet_tui.config.validate.keys import check_keys
from faucet_tui.config.validate.values import Values
from faucet_tui.core import secrets
from faucet_tui.core.text import nearest

Value = str | int | float | Decimal | bool | Template

_PLACEHOLDERS = {"string": "param", "int": "1", "float": "1.0", "bool": "false"}


class Params:
    """Binds and checks a config's params.

    `expand` resolves the tokens of the scalar at some keys, and gives None once it has reported an error.
    """

    def __init__(
        self,
        root: Map,
        given: Mapping[str, str],
        findings: Findings,
        expand: Callable[[Keys], list[Part] | None],
        *,
        placeholders: bool,
    ) -> None:
        self._root = root
        self._given = given
        self._findings = findings
        self._expand = expand
        self._placeholders = placeholders
        self._block = child(root, "params")
        self._values: dict[str, Value | None] = {}
        self.names = list(self._block.entries) if isinstance(self._block, Map) else []

    def check(self) -> None:
        """Checks that every param has a value, used or not, and that each given one is declared."""
        if self._block is not None and not isinstance(self._block, Map):
            self._report(("params",), "invalid-value", "params must be a mapping of names to their settings")
        for name in self.names:
            self.value(name)
        for name in self._given:
            if name not in self.names:
                self._findings.add(
                    place(self._root, ("params",)) if self.names else Span(self._root.span.file, 0, 0),
                    ("params",),
                    "unresolved",
                    f"--param {name} is not declared under params; {self._hint(name)}",
                )

    def value(self, name: str) -> Value | None:
        """Gives a param's value, or None once it has reported that there is none."""
        if name not in self._values:
            self._values[name] = self._bind(name)
        return self._values[name]

    def _bind(self, name: str) -> Value | None:
        keys, written = ("params", name), child(self._block, name)
        assert written is not None
        node = check_keys(Param, written, keys, self._findings)
        param = Values(self._root, self._findings).check(Param, keys, node)
        if param is None or not is_error_free(node):
            return None
        if name in self._given:
            return self._typed(name, param, [self._given[name]], keys, f"--param {name}")
        if param.default is not None:
            parts = self._expand((*keys, "default"))
            return None if parts is None else self._typed(name, param, parts, (*keys, "default"), "default")
        about = f" ({param.description})" if param.description else ""
        missing = f"the param {name}{about} has no value"
        if self._placeholders:
            message = f"{missing}, so a placeholder was checked; a run needs --param {name}=VALUE"
            self._findings.add(place(self._root, keys), keys, "unresolved", message, "warning")
            return param.typed(_PLACEHOLDERS[param.type])
        self._report(keys, "unresolved", f"{missing}; pass --param {name}=VALUE, or give it a default")
        return None

    def _typed(self, name: str, param: Param, parts: list[Part], keys: Keys, origin: str) -> Value | None:
        template = Template(tuple(parts))
        text = template.render(Clock.sample())
        if param.secret:
            secrets.register(text)
        try:
            value = param.typed(text)
        except ValueError as error:
            self._report(keys, "invalid-value", f"{origin} {error}, since its type is {param.type}")
            return None
        if not all(isinstance(part, str) for part in parts):
            return template
        return Template((Secret(f"param.{name}", spelled(value)),)) if param.secret else value

    def _hint(self, name: str) -> str:
        if meant := nearest(name, self.names[:200]):
            return f"did you mean {meant}?"
        return f"the params are {', '.join(self.names)}" if self.names else "this config has none"

    def _report(self, keys: Keys, code: str, message: str) -> None:
        self._findings.add(place(self._root, keys), keys, code, message)


def spelled(value: str | int | float | Decimal | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)

"""Puts each row together from the templates, the pipeline's blocks and its own.

It works on the tree and bears any shape, so a mistake in one row does not hide those in another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from faucet_tui.config.composition.merging import merged
from faucet_tui.config.diagnostics import Keys
from faucet_tui.config.document import MAX_ROWS
from faucet_tui.config.origins import Assembled, borrowed
from faucet_tui.config.shared_auth import with_shared_auth
from faucet_tui.config.tree import Items, Map, Node, Scalar, child, find, is_null, place, trail
from faucet_tui.config.values import Values
from faucet_tui.connectors.registry import Role
from faucet_tui.core.text import nearest

DEFAULT = "default"


@dataclass(frozen=True, slots=True)
class AssembledRow:
    """A part is None if there is none, or if what is wrong with it has been reported."""

    source: Assembled | None
    sink: Assembled | None
    state: Assembled | None
    transforms: list[Assembled]
    dlq: Keys | None
    dlq_sink: Assembled | None


class Assembly:
    def __init__(self, values: Values) -> None:
        self._values = values
        self._root = values.root
        self._findings = values.findings
        self.templates: dict[Role, dict[str, Keys]] = {
            "source": self._templates("source"),
            "sink": self._templates("sink"),
        }
        self._used: set[Keys] = set()

    def rows(self) -> list[AssembledRow]:
        matrix = child(self._root, "matrix")
        if isinstance(matrix, Items) and matrix.items:
            return [self._row(("matrix", at)) for at in range(min(len(matrix.items), MAX_ROWS))]
        return [self._row(None)]

    def unused(self) -> Iterator[tuple[Role, Assembled]]:
        """The templates that `rows` did not need."""
        for role, templates in self.templates.items():
            for keys in templates.values():
                if keys not in self._used and (component := self.component(keys)):
                    yield role, component

    def component(self, keys: Keys) -> Assembled | None:
        node = self._written(keys)
        return self._with_auth(Assembled(keys, node)) if node else None

    def _with_auth(self, component: Assembled) -> Assembled:
        return with_shared_auth(component, self._values)

    def _written(self, keys: Keys) -> Node | None:
        node = find(self._root, keys)
        return None if is_null(node) else node

    def _templates(self, role: Role) -> dict[str, Keys]:
        named = find(self._root, ("pipeline", f"{role}s"))
        names = named.entries if isinstance(named, Map) else ()
        templates: dict[str, Keys] = {name: ("pipeline", f"{role}s", name) for name in names}
        if self._written(("pipeline", role)):
            if twice := templates.get(DEFAULT):
                message = f"pipeline.{role} is already the {role} named {DEFAULT!r}; give this another name"
                self._findings.add(place(self._root, twice), twice, "conflict", message)
            templates[DEFAULT] = ("pipeline", role)
        return templates

    def _row(self, row: Keys | None) -> AssembledRow:
        source, template = self._connector("source", row)
        layers = [("pipeline",), *filter(None, (template, row))]
        state = (*row, "state") if row and self._written((*row, "state")) else ("pipeline", "state")
        dlq = (*row, "dlq") if row and find(self._root, (*row, "dlq")) else ("pipeline", "dlq")
        return AssembledRow(
            source,
            self._connector("sink", row)[0],
            self.component(state),
            self._transforms(layers),
            dlq if self._written(dlq) else None,
            self.component((*dlq, "sink")),
        )

    def _transforms(self, layers: list[Keys]) -> list[Assembled]:
        found: list[Assembled] = []
        for layer in layers:
            inherits = find(self._root, (*layer, "inherit_transforms"))
            if isinstance(inherits, Scalar) and _is_false(inherits):
                found = []
            if isinstance(own := find(self._root, (*layer, "transforms")), Items):
                found += [Assembled((*layer, "transforms", at), node) for at, node in enumerate(own.items)]
        return found

    def _connector(self, role: Role, row: Keys | None) -> tuple[Assembled | None, Keys | None]:
        """The row's source or sink, and where its template is."""
        own = self._written((*row, role)) if row else None
        ref = child(own, "ref")
        if ref and not (isinstance(ref, Scalar) and isinstance(ref.value, str | None) and not ref.faulty):
            return None, None
        ref = ref if isinstance(ref, Scalar) and ref.value is not None else None
        template = self.templates[role].get(ref.spelling if ref else DEFAULT)
        if template is None:
            self._no_template(role, row, ref)
            return None, None
        self._used.add(template)
        base = find(self._root, template)
        assert base
        if not (row and isinstance(own, Map) and isinstance(base, Map)):
            return self._with_auth(Assembled(template, base)), template
        entries = {name: entry for name, entry in own.entries.items() if not is_null(entry.value)}
        node = merged(base, replace(own, entries=entries))
        if entries.keys() & {"type", "config"}:
            return self._with_auth(Assembled((*row, role), node, (borrowed((), template, base),))), template
        return self._with_auth(Assembled(template, node)), template

    def _no_template(self, role: Role, row: Keys | None, ref: Scalar | None) -> None:
        names = list(self.templates[role])
        nearby = [*trail(self._root, ("pipeline", f"{role}s")), *trail(self._root, (*(row or ()), role))]
        if any(each.faulty for each in nearby if isinstance(each, Map)):
            return
        if not isinstance(child(self._root, "pipeline"), Map):
            return
        if row and ref:
            meant = nearest(ref.spelling, names[:200])
            offer = f"the {role}s are {', '.join(names)}" if names else f"define it under pipeline.{role}s"
            hint = f"did you mean {meant!r}?" if meant else offer
            message, fix = (
                f"there is no {role} {ref.spelling!r}; {hint}",
                ref.span.respelled(ref.spelling, meant),
            )
            self._findings.add(ref.span, (*row, role, "ref"), "unknown-name", message, fix=fix)
        elif row and names:
            message = f"this row names no {role}, and there is no default; write {role}: {{ref: {names[0]}}}"
            self._findings.add(place(self._root, (*row, role)), (*row, role), "missing-key", message)
        else:
            keys = ("pipeline", role)
            hint = f"; only a row of 'matrix' can use those under '{role}s'" if names else ""
            lack = f"{role} has no value" if find(self._root, keys) else f"{role!r} is missing from pipeline"
            message = lack + hint
            self._findings.add(place(self._root, keys), keys, "missing-key", message)


def _is_false(flag: Scalar) -> bool:
    """As the model reads it: a token's value is text."""
    return str(flag.value).lower() in ("false", "f", "no", "n", "off", "0")

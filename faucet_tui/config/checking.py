"""Checks a tree whose tokens are resolved against the models, and builds what a run needs."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from faucet_tui.config.advice.credentials import check_passwords
from faucet_tui.config.advice.pipelines import about_letters, about_row, about_timers
from faucet_tui.config.assembly import AssembledRow, Assembly
from faucet_tui.config.checked import Checked, CheckedRow, checked_row
from faucet_tui.config.components import Components, RowParts
from faucet_tui.config.diagnostics import Findings, Keys
from faucet_tui.config.document import Document
from faucet_tui.config.rows import READY, clashes, id_problems, parked_needs
from faucet_tui.config.tree import Map, child, is_sound, place
from faucet_tui.config.values import Values
from faucet_tui.core.blocks import Problem
from faucet_tui.core.errors import FaucetError


def check(values: Values, path: Path) -> Checked | None:
    document = values.check(Document, (), values.root)
    assembly, components = Assembly(values), Components(values)
    assembled = assembly.rows()
    found = [components.of_row(row) for row in assembled]
    for role, template in assembly.unused():
        components.check(role, template, used=False)
    _check_scoping(assembled, components, values)
    if document and document.matrix:
        for problem in id_problems(document.row_ids, [row.depends_on for row in document.matrix]):
            _report(problem, values)
    complete = [parts for parts in found if parts]
    if document is None or len(complete) < len(found):
        return None
    name = document.name or path.stem
    rows = [checked_row(name, document, at, parts, values.root) for at, parts in enumerate(complete)]
    if is_sound(values.root) and all(is_sound(part.node) for parts in complete for part in parts.all):
        _advise_whole(document, rows, values)
        check_passwords(values.root, components.models, values.findings)
    return Checked(rows, partial(_redirected, values, name))


def takes_clock(keys: Keys) -> bool:
    match keys:
        case ("pipeline", "source" | "sink", "config", *_) | (
            "pipeline",
            "sources" | "sinks",
            _,
            "config",
            *_,
        ):
            return True
        case ("matrix", _, "source" | "sink", "config", *_):
            return True
    return False


def _report(problem: Problem, values: Values) -> None:
    span = place(values.root, problem.keys)
    values.findings.add(span, problem.keys, problem.code, problem.message, problem.severity)


def _advise_whole(document: Document, rows: list[CheckedRow], values: Values) -> None:
    problems = list(about_timers(document.checkpoint))
    if document.selection.include_parents != "all":
        problems += parked_needs([each.row for each in rows])
    for problem in problems:
        _report(problem, values)
    outputs = {each.row.output for each in rows}
    for each in rows:
        _advise(document, each.parts, outputs, values)
    _check_outputs(rows)


def _advise(document: Document, parts: RowParts, outputs: set[str | None], values: Values) -> None:
    for part, problem in about_row(document, parts.source, parts.sink):
        if part:
            part.report(problem)
        else:
            _report(problem, values)
    if parts.dlq_sink:
        for problem in about_letters(parts.dlq_sink, parts.source.block, outputs):
            parts.dlq_sink.report(problem)
    if parts.source.clock_tokens:
        from faucet_tui.config.advice.queries import check_bounds

        check_bounds(parts.source)


def _check_outputs(rows: list[CheckedRow]) -> None:
    """Rows that run only when they are selected are checked then."""
    sinks = {each.row.id: each.parts.sink for each in rows}
    for row, message in clashes(each.row for each in rows if each.row.status in READY):
        sinks[row.id].report(Problem(sinks[row.id].target, message, code="shared-output"))


def _check_scoping(rows: list[AssembledRow], components: Components, values: Values) -> None:
    block = child(values.root, "backfill")
    sources = [components.check("source", row.source) for row in rows]
    if (
        isinstance(block, Map)
        and block.entries
        and all(source and not source.clock_tokens and is_sound(source.node) for source in sources)
    ):
        message = (
            "the source has no ${backfill.*} or ${now.*} token, so every window would read the same rows; "
            "bound it with ${backfill.start} and ${backfill.end}, or remove this block"
        )
        _report(Problem(("backfill",), message, code="unscoped-backfill"), values)


def _redirected(written: Values, name: str, row: CheckedRow, into: str) -> CheckedRow:
    """The row with a sink template, as it stands, in the place of its own sink."""
    values = Values(written.root, Findings())
    assembly = Assembly(values)
    sinks = assembly.templates["sink"]
    if into not in sinks:
        raise FaucetError(f"there is no sink {into!r} under pipeline.sinks; the sinks are {', '.join(sinks)}")
    assembled = replace(assembly.rows()[row.index], sink=assembly.component(sinks[into]))
    parts = Components(values).of_row(assembled)
    if parts:
        redirected = checked_row(name, row.document, row.index, parts, values.root)
        _advise(row.document, parts, {redirected.row.output}, values)
        if not values.findings.failed:
            return redirected
    errors = "".join(f"\n  {each}" for each in values.findings.diagnostics() if each.severity == "error")
    raise FaucetError(f"the sink {into!r} cannot be used as it stands:{errors}")

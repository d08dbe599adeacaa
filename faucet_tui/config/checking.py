"""Checks a tree whose tokens are resolved against the models, and builds what a run needs."""

from dataclasses import astuple
from pathlib import Path

from faucet_tui.config.advice.credentials import check_passwords
from faucet_tui.config.advice.pipelines import about_pipeline
from faucet_tui.config.advice.queries import check_bounds
from faucet_tui.config.components import Part, check_component
from faucet_tui.config.diagnostics import Keys
from faucet_tui.config.document import Document
from faucet_tui.config.effective import settings
from faucet_tui.config.fingerprinting import fingerprint
from faucet_tui.config.loaded import Checked, Unrendered
from faucet_tui.config.tree import Map, child, is_sound, place, plain
from faucet_tui.config.values import Values
from faucet_tui.state.config import FileStateConfig


def check(values: Values, path: Path) -> Checked | None:
    document = values.check(Document, (), values.root)
    source = check_component("source", ("pipeline", "source"), values)
    sink = check_component("sink", ("pipeline", "sink"), values)
    state = check_component("state", ("pipeline", "state"), values)
    if source:
        _check_scoping(source, values)
    if not (source and source.block and sink and sink.block):
        return None
    if source.block.continues:
        values.report(sink.keys, sink.node, sink.block.problems_continuing())
    store = state.block if state else FileStateConfig()
    if document is None or store is None:
        return None
    if all(is_sound(node) for node in (values.root, source.node, sink.node)):
        _advise(document, source, sink, values)
    blocks = {"source": source.block, "sink": sink.block, "state": store}
    prints: dict[str, str] = {}
    for role, part in (("source", source), ("sink", sink)):
        prints[f"{role}.type"] = part.block.type_name
        prints.update(fingerprint(role, part.block, part.node))
    return Checked(
        document,
        Unrendered(type(source.block), plain(source.node), source.clock_tokens),
        Unrendered(type(sink.block), plain(sink.node), sink.clock_tokens),
        store,
        prints,
        settings(document.name or path.stem, document, blocks, values.root),
    )


def _advise(document: Document, source: Part, sink: Part, values: Values) -> None:
    for keys, message, severity, code in map(astuple, about_pipeline(document, source, sink)):
        values.findings.add(place(values.root, keys), keys, code, message, severity)
    check_bounds(source, values.findings)
    check_passwords(values.root, {part.keys: type(part.block) for part in (source, sink)}, values.findings)


def takes_clock(keys: Keys) -> bool:
    return keys[:3] in (("pipeline", "source", "config"), ("pipeline", "sink", "config"))


def _check_scoping(source: Part, values: Values) -> None:
    block = child(values.root, "backfill")
    if isinstance(block, Map) and block.entries and not source.clock_tokens and is_sound(source.node):
        message = (
            "the source has no ${backfill.*} or ${now.*} token, so every window would read the same rows; "
            "bound it with ${backfill.start} and ${backfill.end}, or remove this block"
        )
        values.findings.add(place(values.root, ("backfill",)), ("backfill",), "unscoped-backfill", message)

"""What is kept of a valid config: for each row, all that a run needs but the clock."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from faucet_tui.config.clock import Clock
from faucet_tui.config.components import Part, RowParts
from faucet_tui.config.diagnostics import dotted
from faucet_tui.config.document import Dlq, Document, MatrixRow
from faucet_tui.config.effective import Settings, settings
from faucet_tui.config.fingerprinting import fingerprint
from faucet_tui.config.pipeline import DeadLetterQueue
from faucet_tui.config.rows import Row
from faucet_tui.config.templates import render
from faucet_tui.config.tree import Node, plain
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.configs import ConnectorConfig, SinkConfig, SourceConfig
from faucet_tui.state.config import FileStateConfig, StateConfig
from faucet_tui.state.fingerprint import Fingerprint, without_secrets

Config = TypeVar("Config", bound=ConnectorConfig)


@dataclass(frozen=True, slots=True)
class Unrendered(Generic[Config]):
    """A source's or sink's config that waits for a clock."""

    model: type[Config]
    values: dict[str, Any]
    tokens: frozenset[str]

    def at(self, clock: Clock) -> Config:
        try:
            return self.model.model_validate(render(self.values, clock))
        except ValidationError as failure:
            key = dotted(failure.errors()[0]["loc"][:1]) or "config"
            raise FaucetError(
                f"the {self.model.type_name} {key} is not valid with its tokens rendered for {clock.now}"
            ) from None


@dataclass(frozen=True, slots=True)
class CheckedRow:
    document: Document
    index: int
    row: Row
    source: Unrendered[SourceConfig]
    sink: Unrendered[SinkConfig]
    state: StateConfig
    dlq: DeadLetterQueue | None
    fingerprint: Fingerprint
    settings: Settings
    parts: RowParts = field(repr=False, compare=False)


@dataclass(frozen=True, slots=True)
class Checked:
    rows: list[CheckedRow]
    redirected: Callable[[CheckedRow, str], CheckedRow] = field(repr=False, compare=False)
    """A row that writes to the sink of this name. Raises FaucetError."""


def checked_row(name: str, document: Document, index: int, parts: RowParts, root: Node) -> CheckedRow:
    own = document.matrix[index] if document.matrix else MatrixRow()
    dlq = own.dlq if "dlq" in own.model_fields_set else document.pipeline.dlq
    state = parts.state.block if parts.state else FileStateConfig()
    return CheckedRow(
        document,
        index,
        _row(document.row_ids[index], document, own, parts),
        _unrendered(parts.source),
        _unrendered(parts.sink),
        state,
        _queue(dlq, parts.dlq_sink.block) if dlq and parts.dlq_sink else None,
        _fingerprint(parts),
        settings(name, document, parts, state, dlq, root),
        parts,
    )


def _unrendered(part: Part) -> Unrendered[Any]:
    return Unrendered(type(part.block), plain(part.node), part.clock_tokens)


def _row(name: str, document: Document, own: MatrixRow, parts: RowParts) -> Row:
    template = document.pipeline.source_named(own.source.ref if own.source else None)
    sink = parts.sink.block
    return Row(
        name,
        tuple(dict.fromkeys(own.depends_on)),
        tuple(sorted({*template.tags, *own.tags})),
        (own.source and own.source.status) or template.status,
        parts.source.block.type_name,
        sink.type_name,
        sink.output_file or sink.replaces,
    )


def _queue(dlq: Dlq, sink: SinkConfig) -> DeadLetterQueue:
    takes_batches = dlq.on_batch_error == "dlq_all"
    return DeadLetterQueue(sink, takes_batches, dlq.max_failures_per_page, dlq.max_failures_total)


def _fingerprint(parts: RowParts) -> Fingerprint:
    named = {"source": parts.source, "sink": parts.sink}
    named |= {f"transforms[{at}]": part for at, part in enumerate(parts.transforms)}
    prints: dict[str, str] = {}
    for name, part in named.items():
        prints[f"{name}.type"] = part.block.type_name
        prints.update(fingerprint(name, part.block, part.node))
    return without_secrets(prints)

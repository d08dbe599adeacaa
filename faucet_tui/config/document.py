"""The outer shape of a config. What a `config:` map holds depends on the `type` beside it."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from faucet_tui.config import upstream
from faucet_tui.config.settings import Admin, Backfill, Backpressure, Checkpoint, Observability, Resilience
from faucet_tui.core.blocks import Block, Problem, Severity, Text

Kind = Literal["source", "sink", "state"]


def _keys(errors: str, warnings: str = "") -> Mapping[str, Severity]:
    return {**dict.fromkeys(errors.split(), "error"), **dict.fromkeys(warnings.split(), "warning")}


class Component(Block):
    """A type and its settings."""

    kind: ClassVar[Kind]
    """Whose types `type` is one of."""

    type: Text
    """Which one to use. Each type has its own keys, which go under `config`."""

    config: dict[str, Any] = Field(default_factory=dict)
    """The settings of the chosen `type`."""


class Connector(Component):
    """A source or a sink."""

    unsupported: ClassVar[Mapping[str, Severity]] = _keys(
        "transforms inherit_transforms status complete_for", "tags"
    )


class SourceComponent(Connector):
    """What is read."""

    kind: ClassVar[Kind] = "source"


class SinkComponent(Connector):
    """What is written."""

    kind: ClassVar[Kind] = "sink"


class StateComponent(Component):
    """Where positions and backfills are kept."""

    kind: ClassVar[Kind] = "state"


class Stages(Block):
    """Where rows come from and where they go."""

    unsupported: ClassVar[Mapping[str, Severity]] = _keys(
        "sources sinks transforms dlq quality contract masking schema nodes edges"
    )

    source: SourceComponent
    """What is read."""

    sink: SinkComponent
    """What is written."""

    state: StateComponent | None = None
    """Where positions and backfills are kept. Unset: in the folder `./.faucet-state`."""


class Document(Block):
    """A pipeline's config."""

    unsupported: ClassVar[Mapping[str, Severity]] = _keys(
        "params auth matrix selection sla reconcile shard replication partition schedule lineage catalog "
        "notifications metadata_columns extends profiles deserializer",
        "execution metrics",
    )

    version: Literal[1] = 1
    """The version of this format."""

    name: Text | None = None
    """What positions and backfills are filed under. Unset: the file's name without its ending."""

    vars: dict[str, str] = Field(default_factory=dict)
    """Named pieces of text, for use as `${vars.NAME}`."""

    pipeline: Stages
    """Where rows come from and where they go."""

    delivery: Literal["at_least_once", "exactly_once"] = "at_least_once"
    """The guarantee. Only `at_least_once` is supported."""

    checkpoint: Checkpoint = Field(default_factory=Checkpoint)
    """When watermarks are committed, and how long trouble may last."""

    backpressure: Backpressure = Field(default_factory=Backpressure)
    """How much may be read ahead of the sink."""

    resilience: Resilience = Field(default_factory=Resilience)
    """What happens after an error that may pass."""

    backfill: Backfill = Field(default_factory=Backfill)
    """Defaults for `backfill`. `run` ignores them."""

    admin: Admin = Field(default_factory=Admin)
    """A read-only HTTP server for metrics and probes. Off unless `listen` is written."""

    observability: Observability = Field(default_factory=Observability)
    """faucet-stream's place for the same server."""

    def problems(self) -> Iterator[Problem]:
        if self.delivery == "exactly_once":
            message = upstream.lacking("exactly_once", "use at_least_once with an upsert sink")
            yield Problem(("delivery",), message, code="unsupported")

"""Defines a pipeline that is ready to run: every token rendered, every default filled in."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from faucet_tui.config.models.settings import Address, Backpressure, Checkpoint, Retry
from faucet_tui.data.configs import SchemaDrift, SinkConfig, SourceConfig
from faucet_tui.data.schema import Schema
from faucet_tui.state.config import StateConfig
from faucet_tui.state.fingerprint import Fingerprint
from faucet_tui.transforms.config import TransformConfig


@dataclass(frozen=True, slots=True)
class DeadLetterQueue:
    """Says where dead letters go, and how many a run tolerates."""

    sink: SinkConfig
    takes_batches: bool = False
    """Whether a batch that fails as a whole is dead-lettered (`on_batch_error: dlq_all`)."""
    max_failures_per_page: int | None = None
    max_failures_total: int | None = None


@dataclass(frozen=True, slots=True)
class OtherRow:
    """Describes another row of the same matrix, as far as a transform that both have needs to know it."""

    id: str
    transforms: Sequence[TransformConfig]
    source: Callable[[], SourceConfig] | None
    """None if the matrix row does not run by default, so that its source is not to be opened."""
    source_schemas: dict[str, Schema]
    """The schemas found so far, by matrix row. All share it, so that each source is opened only once."""


@dataclass(frozen=True, slots=True)
class Pipeline:
    """Holds all that the engine needs to run one matrix row."""

    name: str
    source: SourceConfig
    sink: SinkConfig
    state: StateConfig
    row: str = "row-0"
    into: str | None = None
    """The name of the sink that replaces the matrix row's own."""
    transforms: Sequence[TransformConfig] = ()
    other_rows: Callable[[], Iterable[OtherRow]] = field(default=tuple, compare=False, repr=False)
    dlq: DeadLetterQueue | None = None
    drift: SchemaDrift | None = None
    """The `pipeline.schema` block, if it is written."""
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    backpressure: Backpressure = field(default_factory=Backpressure)
    retry: Retry | None = None
    admin: Address | None = None
    fingerprint: Fingerprint = field(default_factory=dict)
    effective: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Every setting as text that is safe to show, by dotted key."""
    limit: int | None = None
    """The run completes once it has written this many rows."""
    dry_run: bool = False
    """Rows are read, transformed and counted, and no sink is opened."""

    @property
    def key(self) -> str:
        """Gives the key that its positions, its lock and its backfills are stored under."""
        return f"{self.name}::{self.row}"

    @property
    def trial(self) -> bool:
        """Tells whether some rows go unwritten on purpose, so that no position may be stored."""
        return self.dry_run or self.limit is not None

    @property
    def replacing(self) -> bool:
        """Tells whether output is staged and swapped in, rather than written in place (rule 10)."""
        return self.sink.replaces is not None and not self.source.continues

"""A pipeline that is ready to run: every token rendered, every default filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from faucet_tui.config.settings import Address, Backpressure, Checkpoint, Retry
from faucet_tui.data.configs import SinkConfig, SourceConfig
from faucet_tui.state.config import StateConfig
from faucet_tui.state.fingerprint import Fingerprint


@dataclass(frozen=True, slots=True)
class Pipeline:
    name: str
    source: SourceConfig
    sink: SinkConfig
    state: StateConfig
    row: str = "row-0"
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    backpressure: Backpressure = field(default_factory=Backpressure)
    retry: Retry | None = None
    admin: Address | None = None
    fingerprint: Fingerprint = field(default_factory=dict)
    effective: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Every setting as text that is safe to show, by dotted key."""

    @property
    def key(self) -> str:
        """What its positions, its lock and its backfills are filed under."""
        return f"{self.name}::{self.row}"

    @property
    def replacing(self) -> bool:
        """Whether output is staged and swapped in, rather than written in place (rule 10)."""
        return self.sink.replaces is not None and not self.source.continues

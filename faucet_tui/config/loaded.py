"""The outcome of loading a config: its diagnostics and, if it is valid, pipelines for any clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from faucet_tui.config.clock import Clock
from faucet_tui.config.diagnostics import ConfigFile, Diagnostic, Span, diagnostic, dotted
from faucet_tui.config.document import Document
from faucet_tui.config.effective import Settings, flat
from faucet_tui.config.pipeline import Pipeline
from faucet_tui.config.settings import Backfill, Checkpoint
from faucet_tui.config.templates import render
from faucet_tui.config.tree import place
from faucet_tui.config.values import Values
from faucet_tui.connectors.registry import Role
from faucet_tui.core.blocks import Severity
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted
from faucet_tui.data.configs import ConnectorConfig, SinkConfig, SourceConfig
from faucet_tui.state.config import StateConfig
from faucet_tui.state.fingerprint import Fingerprint

Config = TypeVar("Config", bound=ConnectorConfig)

_MOST_LISTED = 20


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
class Checked:
    document: Document
    source: Unrendered[SourceConfig]
    sink: Unrendered[SinkConfig]
    state: StateConfig
    fingerprint: Fingerprint
    settings: Settings


@dataclass(frozen=True)
class Loaded:
    """All that follows `require` raises FaucetError if the config is not valid."""

    path: Path
    text: str = field(repr=False)
    diagnostics: list[Diagnostic]
    checked: Checked | None = field(default=None, repr=False)
    values: Values | None = field(default=None, repr=False, compare=False)

    @property
    def errors(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "error"]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [found for found in self.diagnostics if found.severity == "warning"]

    @property
    def valid(self) -> bool:
        return self.checked is not None

    def locate(
        self, keys: Sequence[str | int], message: str, severity: Severity = "error", code: str = "check"
    ) -> Diagnostic:
        """A diagnostic at `keys` of our shape, or at the nearest key above them that is written."""
        path = tuple(keys)
        if self.values is None:
            return diagnostic(Span(ConfigFile(self.path, ""), 0, 0), path, code, message, severity)
        span = place(self.values.root, path)
        return diagnostic(span, self.values.findings.written_keys(span, path), code, message, severity)

    def require(self) -> Checked:
        if self.checked is None:
            listed = "".join(f"\n  {found}" for found in self.errors[:_MOST_LISTED])
            raise FaucetError(f"{self.path} has {counted(len(self.errors), 'error')}:{listed}")
        return self.checked

    @property
    def name(self) -> str:
        return self.require().document.name or self.path.stem

    @property
    def backfill(self) -> Backfill:
        return self.require().document.backfill

    @property
    def checkpoint(self) -> Checkpoint:
        return self.require().document.checkpoint

    @property
    def state(self) -> StateConfig:
        return self.require().state

    @property
    def fingerprint(self) -> Fingerprint:
        return self.require().fingerprint

    @cached_property
    def effective(self) -> Mapping[str, str]:
        """Every setting by dotted key: tokens resolved, but for the clock's, and secrets masked."""
        return dict(flat(self.require().settings))

    @property
    def source_tokens(self) -> frozenset[str]:
        """The clock tokens that the source uses, such as `backfill.start_date`."""
        return self.require().source.tokens

    @property
    def sink_tokens(self) -> frozenset[str]:
        return self.require().sink.tokens

    @property
    def needs_backfill(self) -> bool:
        return any(token.startswith("backfill.") for token in self.source_tokens | self.sink_tokens)

    def rendered(self, role: Role, clock: Clock) -> dict[str, Any]:
        """The `config:` map as written, with its tokens rendered. It may hold secrets."""
        checked = self.require()
        values: dict[str, Any] = render((checked.source if role == "source" else checked.sink).values, clock)
        return values

    def pipeline(self, clock: Clock) -> Pipeline:
        """Raises FaucetError if the config needs a backfill's unit and `clock` has none."""
        checked = self.require()
        return Pipeline(
            name=self.name,
            source=checked.source.at(clock),
            sink=checked.sink.at(clock),
            state=checked.state,
            checkpoint=checked.document.checkpoint,
            backpressure=checked.document.backpressure,
            retry=checked.document.resilience.retry,
            admin=checked.document.admin.listen or checked.document.observability.prometheus.listen,
            fingerprint=checked.fingerprint,
            effective=self.effective,
        )

    def sample_pipeline(self) -> Pipeline:
        """For describing, not for running."""
        return self.pipeline(Clock.sample())

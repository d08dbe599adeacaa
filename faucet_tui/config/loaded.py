"""The outcome of loading a config: its diagnostics and, if it is valid, pipelines for any clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from faucet_tui.config.checked import Checked, CheckedRow
from faucet_tui.config.choices import Choices
from faucet_tui.config.clock import Clock
from faucet_tui.config.components import Part
from faucet_tui.config.diagnostics import ConfigFile, Diagnostic, Keys, Span, diagnostic
from faucet_tui.config.effective import flat
from faucet_tui.config.pipeline import Pipeline
from faucet_tui.config.rows import READY, Row
from faucet_tui.config.settings import Backfill, Checkpoint, Execution
from faucet_tui.config.templates import render
from faucet_tui.config.tree import place
from faucet_tui.config.values import Values
from faucet_tui.connectors.registry import Role
from faucet_tui.core.blocks import Severity
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted
from faucet_tui.state.config import StateConfig
from faucet_tui.state.fingerprint import Fingerprint

_MOST_LISTED = 20


@dataclass(frozen=True)
class Loaded:
    """It looks at one row: the first that runs by default, unless it came from `row`.

    All that follows `require` raises FaucetError if the config is not valid.
    """

    path: Path
    text: str = field(repr=False)
    diagnostics: list[Diagnostic]
    checked: Checked | None = field(default=None, repr=False)
    values: Values | None = field(default=None, repr=False, compare=False)
    choices: Choices = field(default_factory=Choices, kw_only=True, repr=False)
    files: Mapping[Path, str] = field(default_factory=dict, kw_only=True, repr=False)
    """Every config file that was read, with its text."""
    named: tuple[Path, ...] = field(default=(), kw_only=True, repr=False)
    """The files that `extends` and `!include` name, even those that cannot be read."""
    into: str | None = field(default=None, kw_only=True)
    """The name of the sink that takes the place of the row's own."""
    _chosen: CheckedRow | None = field(default=None, kw_only=True, repr=False)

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
        span, path = self._in_row(path) or (place(self.values.root, path), path)
        return diagnostic(span, self.values.findings.written_keys(span, path), code, message, severity)

    def _in_row(self, keys: Keys) -> tuple[Span, Keys] | None:
        if not self.valid:
            return None
        parts = self.require().parts
        named: dict[Keys, Part | None] = {
            ("pipeline", "source"): parts.source,
            ("pipeline", "sink"): parts.sink,
            ("pipeline", "state"): parts.state,
            ("pipeline", "dlq", "sink"): parts.dlq_sink,
            **{("pipeline", "transforms", at): part for at, part in enumerate(parts.transforms)},
        }
        for start, part in named.items():
            if part and keys[: len(start)] == start:
                return part.place(keys[len(start) :])
        return None

    def require(self) -> CheckedRow:
        rows = self._whole().rows
        return self._chosen or next((each for each in rows if each.row.status in READY), rows[0])

    def _whole(self) -> Checked:
        if self.checked is None:
            listed = "".join(f"\n  {found}" for found in self.errors[:_MOST_LISTED])
            raise FaucetError(f"{self.path} has {counted(len(self.errors), 'error')}:{listed}")
        return self.checked

    @property
    def rows(self) -> list[Row]:
        """All of them, in the config's order."""
        return [each.row for each in self._whole().rows]

    @property
    def row_id(self) -> str:
        return self.require().row.id

    def row(self, id: str, into: str | None = None) -> "Loaded":
        """The same config, looking at this row; with `into`, as it would write to the sink of that name."""
        whole = self._whole()
        chosen = next((each for each in whole.rows if each.row.id == id), None)
        if chosen is None:
            listed = ", ".join(row.id for row in self.rows)
            raise FaucetError(f"{self.path} has no row {id!r}; the rows are {listed}")
        return replace(self, into=into, _chosen=chosen if into is None else whole.redirected(chosen, into))

    @property
    def execution(self) -> Execution:
        return self.require().document.execution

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
            row=checked.row.id,
            into=self.into,
            transforms=tuple(part.block for part in checked.parts.transforms),
            dlq=checked.dlq,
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

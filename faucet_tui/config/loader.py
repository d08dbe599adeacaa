"""Loads a config through each step (text, tree, profile, keys, tokens, values) and holds the result."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from faucet_tui.config.clock import Clock
from faucet_tui.config.models.document import Document
from faucet_tui.config.models.matrix_rows import READY, Row
from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.config.models.settings import Backfill, Checkpoint, Execution
from faucet_tui.config.resolve.choices import NO_CHOICES, Choices
from faucet_tui.config.resolve.composition import Composition, no_such_profile, with_profile
from faucet_tui.config.resolve.environment import Environment
from faucet_tui.config.resolve.tokens import resolve_tokens
from faucet_tui.config.spate.detection import is_spates
from faucet_tui.config.syntax.diagnostics import (
    ConfigFile,
    Diagnostic,
    Findings,
    Keys,
    Reading,
    Span,
    diagnostic,
)
from faucet_tui.config.syntax.parser import MAX_BYTES, TooLargeError, Unreadable, read_text
from faucet_tui.config.syntax.tree import Map, place, render
from faucet_tui.config.validate.components import Part
from faucet_tui.config.validate.effective import flat
from faucet_tui.config.validate.keys import BoundedFindings, check_keys
from faucet_tui.config.validate.validator import Checked, CheckedRow, check, takes_clock
from faucet_tui.config.validate.values import Values
from faucet_tui.connectors.registry import Role
from faucet_tui.core.blocks import Severity
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted
from faucet_tui.state.config import StateConfig
from faucet_tui.state.fingerprint import Fingerprint

_MOST_LISTED = 20

_DEFAULT_NAMES = ("faucet.yaml", "faucet.yml", "faucet.json")

# A model builds its validator at first use, which two threads must not do at once.
_one_at_a_time = threading.Lock()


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


def discover(path: Path | None) -> Path:
    """The config that a command means. Raises FaucetError if there is none."""
    if path is not None:
        if path.is_dir():
            raise FaucetError(f"{path} is a folder; name a config file")
        if not path.exists():
            raise FaucetError(f"{path} does not exist; check the name and the working directory")
        return path
    for name in _DEFAULT_NAMES:
        if Path(name).is_file():
            return Path(name)
    raise FaucetError(f"this folder has none of {', '.join(_DEFAULT_NAMES)}; name a config file")


def require_config(path: Path | None, choices: Choices = NO_CHOICES) -> Loaded:
    """A valid config. Raises FaucetError, which lists the errors."""
    loaded = load_config(discover(path), choices=choices)
    loaded.require()
    return loaded


def load_config(
    path: Path,
    text: str | None = None,
    choices: Choices = NO_CHOICES,
    files: Mapping[Path, str] | None = None,
    *,
    stand_ins: bool = False,
) -> Loaded:
    """Check the file, or `text` in its place. Whatever is wrong is a diagnostic. Safe on any thread.

    `files`, such as an earlier load's, are read in the place of the disk. With `stand_ins`, a param
    that has no value gets a made-up one and a warning, so the outcome must not be run.
    """
    texts = dict(files or {})
    text = texts.get(path) if text is None else text
    try:
        if text is None:
            text = read_text(path)
        elif len(text.encode(errors="replace")) > MAX_BYTES:
            raise TooLargeError(path)
    except FaucetError as error:
        code = "limit" if isinstance(error, TooLargeError) else "unreadable"
        whole = diagnostic(Span(ConfigFile(path, ""), 0, 0), (), code, str(error))
        return Loaded(path, text or "", [whole], choices=choices)
    loaded, reading = _load(path, texts | {path: text}, choices, stand_ins)
    stood_in = stand_ins and any(each.code == "unresolved" for each in loaded.warnings)
    if stood_in and not loaded.valid:  # The stand-ins may be what is wrong.
        return load_config(path, text, choices, loaded.files)
    return replace(loaded, diagnostics=_with_slip_explained(loaded, reading))


def composed(loaded: Loaded) -> Map | None:
    """Its files and its profile as one tree, before any token is looked up. None if they make none."""
    findings = Findings()
    composition = Composition(ConfigFile(loaded.path, loaded.text), loaded.files, findings)
    try:
        root = with_profile(composition.tree(), loaded.choices.profile, findings)
    except Unreadable:
        return None
    return None if findings.failed else root


def _with_slip_explained(loaded: Loaded, reading: Reading) -> list[Diagnostic]:
    files = (ConfigFile(*each) for each in loaded.files.items())
    file = next((each for each in files if reading.faults_in(each)), None)
    if file is None:
        return reading.diagnostics
    from faucet_tui.config.syntax.indent_repair import explain_slip

    return explain_slip(
        file,
        reading,
        lambda mended: _load(loaded.path, {**loaded.files, file.path: mended}, loaded.choices)[1],
    )


def _load(
    path: Path, texts: Mapping[Path, str], choices: Choices, stand_ins: bool = False
) -> tuple[Loaded, Reading]:
    file, findings = ConfigFile(path, texts[path]), BoundedFindings()
    composition = Composition(file, texts, findings)
    checked = values = None
    parsed = True
    try:
        with _one_at_a_time:
            if is_spates(file.text):
                values = _read_spates(file, findings, choices)
            else:
                values = _read_ours(composition.tree(), findings, choices, stand_ins)
            checked = check(values, path) if values else None
    except FaucetError as error:
        findings.add(Span(ConfigFile(path, ""), 0, 0), (), "unreadable", str(error))
    except Unreadable as error:
        parsed = False
        findings.add(error.span, (), error.code, str(error), fix=error.fix)
    loaded = Loaded(
        path,
        texts[path],
        findings.diagnostics(),
        None if findings.failed else checked,
        values,
        choices=choices,
        files={path: texts[path], **composition.texts},
        named=tuple(composition.named),
    )
    return loaded, Reading(loaded.diagnostics, parsed, findings.known_keys)


def _read_ours(root: Map, findings: Findings, choices: Choices, stand_ins: bool) -> Values:
    known = check_keys(Document, with_profile(root, choices.profile, findings), (), findings)
    assert isinstance(known, Map)
    return Values(resolve_tokens(known, findings, takes_clock, choices, stand_ins=stand_ins), findings)


def _read_spates(file: ConfigFile, findings: Findings, choices: Choices) -> Values | None:
    from faucet_tui.config.spate.translation import check_spate

    if choices.profile:
        raise Unreadable(Span(file, 0, 0), "unresolved", no_such_profile(choices.profile, []))
    if choices.params:
        raise Unreadable(Span(file, 0, 0), "unresolved", "a config of spate's shape takes no --param")
    translated = check_spate(file, findings, Environment(choices))
    return Values(translated.root, translated) if translated else None

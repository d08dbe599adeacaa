"""Finds a config and takes it through each step: text, tree, profile, keys, tokens, values."""

import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from faucet_tui.config.checking import check, takes_clock
from faucet_tui.config.choices import NO_CHOICES, Choices
from faucet_tui.config.composition.files import Composition
from faucet_tui.config.composition.profiles import no_such_profile, with_profile
from faucet_tui.config.diagnostics import ConfigFile, Diagnostic, Findings, Reading, Span, diagnostic
from faucet_tui.config.document import Document
from faucet_tui.config.environment import Environment
from faucet_tui.config.keys import BoundedFindings, check_keys
from faucet_tui.config.loaded import Loaded
from faucet_tui.config.reading import MAX_BYTES, TooLargeError, read_text
from faucet_tui.config.spate.recognition import is_spates
from faucet_tui.config.syntax import Unreadable
from faucet_tui.config.tokens import resolve_tokens
from faucet_tui.config.tree import Map
from faucet_tui.config.values import Values
from faucet_tui.core.errors import FaucetError

__all__ = ["Loaded", "composed", "discover", "load_config", "read_text", "require_config"]

_DEFAULT_NAMES = ("faucet.yaml", "faucet.yml", "faucet.json")

# A model builds its validator at first use, which two threads must not do at once.
_one_at_a_time = threading.Lock()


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
    from faucet_tui.config.slips import explain_slip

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
    from faucet_tui.config.spate.checking import check_spate

    if choices.profile:
        raise Unreadable(Span(file, 0, 0), "unresolved", no_such_profile(choices.profile, []))
    if choices.params:
        raise Unreadable(Span(file, 0, 0), "unresolved", "a config of spate's shape takes no --param")
    translated = check_spate(file, findings, Environment(choices))
    return Values(translated.root, translated) if translated else None

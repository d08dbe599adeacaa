"""Finds a config and takes it through each step: text, tree, keys, tokens, values."""

import threading
from dataclasses import replace
from pathlib import Path

from faucet_tui.config.checking import check, takes_clock
from faucet_tui.config.diagnostics import ConfigFile, Findings, Span, diagnostic
from faucet_tui.config.document import Document
from faucet_tui.config.keys import check_keys
from faucet_tui.config.loaded import Loaded
from faucet_tui.config.parsing import parse
from faucet_tui.config.reading import MAX_BYTES, TooLargeError, read_text
from faucet_tui.config.slips import Reading, explain_slip
from faucet_tui.config.spate.recognition import is_spates
from faucet_tui.config.syntax import Unreadable
from faucet_tui.config.tokens import resolve_tokens
from faucet_tui.config.tree import Map, is_null
from faucet_tui.config.values import Values
from faucet_tui.core.errors import FaucetError

__all__ = ["Loaded", "discover", "load_config", "read_text", "require_config"]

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


def require_config(path: Path | None) -> Loaded:
    """A valid config. Raises FaucetError, which lists the errors."""
    loaded = load_config(discover(path))
    loaded.require()
    return loaded


def load_config(path: Path, text: str | None = None) -> Loaded:
    """Check the file, or `text` in its place. Whatever is wrong is a diagnostic. Safe on any thread."""
    try:
        if text is None:
            text = read_text(path)
        elif len(text.encode(errors="replace")) > MAX_BYTES:
            raise TooLargeError(path)
    except FaucetError as error:
        code = "limit" if isinstance(error, TooLargeError) else "unreadable"
        return Loaded(path, text or "", [diagnostic(Span(ConfigFile(path, ""), 0, 0), (), code, str(error))])
    loaded, reading = _load(path, text)
    diagnostics = explain_slip(ConfigFile(path, text), reading, lambda mended: _load(path, mended)[1])
    return replace(loaded, diagnostics=diagnostics)


def _load(path: Path, text: str) -> tuple[Loaded, Reading]:
    findings = Findings()
    checked = values = None
    parsed = True
    try:
        read = _read_spates if is_spates(text) else _read_ours
        with _one_at_a_time:
            values = read(ConfigFile(path, text), findings)
            checked = check(values, path) if values else None
    except FaucetError as error:
        findings.add(Span(ConfigFile(path, ""), 0, 0), (), "unreadable", str(error))
    except Unreadable as error:
        parsed = False
        findings.add(error.span, (), error.code, str(error), fix=error.fix)
    loaded = Loaded(path, text, findings.diagnostics(), None if findings.failed else checked, values)
    return loaded, Reading(loaded.diagnostics, parsed, findings.known_keys)


def _read_ours(file: ConfigFile, findings: Findings) -> Values:
    root = parse(file, findings)
    if not isinstance(root, Map):
        what = "is empty" if is_null(root) else "must be a mapping of keys to values"
        raise Unreadable(
            root.span, "invalid-value", f"the config {what}; it needs 'pipeline', with a source and a sink"
        )
    known = check_keys(Document, root, (), findings)
    assert isinstance(known, Map)
    return Values(resolve_tokens(known, findings, takes_clock), findings)


def _read_spates(file: ConfigFile, findings: Findings) -> Values | None:
    from faucet_tui.config.spate.checking import check_spate

    translated = check_spate(file, findings)
    return Values(translated.root, translated) if translated else None

"""Configs of several files."""

from pathlib import Path

from faucet_tui.config.loader import load_config
from faucet_tui.config.resolve.choices import Choices
from tests.support.configs import underlined


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def compose(files, **choices):
    """Writes `files`, and loads the first."""
    write(files)
    return load_config(Path(next(iter(files))), choices=Choices(**choices))


def pipeline_of(files, **choices):
    loaded = compose(files, **choices)
    assert loaded.diagnostics == []
    return loaded.require().sample_pipeline()


def problem_of(files, **choices):
    """The one diagnostic, and the text that it underlines."""
    loaded = compose(files, **choices)
    (found,) = loaded.diagnostics
    return found, underlined(loaded.files[Path(found.file)], found)

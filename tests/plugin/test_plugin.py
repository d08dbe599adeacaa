"""A connector in a package of its own, built as a wheel and found by entry point."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from faucet_tui import plugin
from tests.support.processes import faucet

ROOT = Path(__file__).parents[2]


@pytest.fixture
def installed(tmp_path):
    """The environment of a process in which the package is installed."""
    [wheel] = WheelBuilder(str(Path(__file__).with_name("package"))).build(directory=str(tmp_path))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(ROOT)])}


@pytest.mark.thorough
def test_it_is_validated_and_run_like_any_other(installed):
    def run(source, sink):
        Path("p.json").write_text(json.dumps({"pipeline": {"source": source, "sink": sink}}))
        return faucet("run", "p.json", env=installed)

    events, shelf = {"type": "datagen", "config": {"count": 8}}, {"type": "shelf", "config": {"folder": "s"}}
    assert "did you mean 'folder'?" in run(events, {"type": "shelf", "config": {"fodler": "s"}}).stderr
    assert run(events, shelf).returncode == 0
    assert len(run(shelf, {"type": "stdout"}).stdout.splitlines()) == 8


@pytest.mark.thorough
def test_it_passes_the_contract_suite(installed):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    shutil.copy(Path(__file__).with_name("package") / "test_contract.py", ".")
    done = subprocess.run(command, env=installed, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 40


def test_the_docs_name_all_that_is_offered():
    page = (ROOT / "docs" / "connectors.md").read_text()
    assert [name for name in plugin.__all__ if f"`{name}" not in page] == []


def test_our_own_wheel_holds_the_themes_samples_and_styles(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    wanted = [*ROOT.glob("themes/*.yaml"), *ROOT.glob("sample_configs/*.yaml")]
    assert {f"faucet_tui/_bundled/{path.relative_to(ROOT)}" for path in wanted} <= names
    assert "faucet_tui/console/console.tcss" in names

"""What the contract tests need to know of a connector.

`harnesses/<type>.py` holds a subclass of SourceHarness or SinkHarness for each way of using that type.
Each test runs against each of them, in an empty working folder.
"""

import importlib
import inspect
import os
from abc import ABC, abstractmethod
from pathlib import Path

import pytest

OUTSIDE = os.environ.get("FAUCET_TUI_HARNESSES")
"""A module of another package's harnesses, to be tested in place of ours."""


class Harness(ABC):  # noqa: B024
    def __init__(self, request):
        """`request` gives a harness the fixtures that it needs, such as a server."""
        self.request = request

    def __init_subclass__(cls):
        if "type_name" not in vars(cls):
            cls.type_name = cls.__module__.rpartition(".")[2].partition("_")[0]


class SourceHarness(Harness):
    can_be_empty = True

    can_be_missing = True
    """Whether `open` fails until `stock` has been called."""

    repeats_on_resume = 0
    """How many records before a position a reader may give again."""

    @abstractmethod
    def keys(self):
        """The config of a source that ends."""

    @abstractmethod
    def stock(self, records):
        """Store the records, or as many others. Returns those stored, in each partition's order."""


class SinkHarness(Harness):
    replacing_keys = None
    """What `keys` needs besides for a run that replaces. None if the sink never does."""

    holds_only_text = False

    @abstractmethod
    def keys(self):
        """The config of a sink that adds to what is there."""

    @abstractmethod
    def read(self):
        """The records that another program would find there now, in order. None of the connector's code."""


def harnesses(kind):
    """Every harness of a kind, as (type name, class)."""
    files = sorted(Path(__file__).with_name("harnesses").glob("*.py"))
    for name in [OUTSIDE] if OUTSIDE else [f"tests.contract.harnesses.{path.stem}" for path in files]:
        for _, found in inspect.getmembers(importlib.import_module(name), inspect.isclass):
            if issubclass(found, kind) and found.__module__ == name:
                yield found.type_name, found


def each(kind, only=lambda harness: True, thorough=()):
    """Runs a test with its `harness` fixture set to each harness of a kind that `only` accepts.

    For the connector types in `thorough`, the test is marked so.
    """
    # One process runs all of a type's tests, so that its server starts once.
    chosen = [
        pytest.param(
            found,
            id=found.__name__,
            marks=[pytest.mark.xdist_group(type_name), *[pytest.mark.thorough] * (type_name in thorough)],
        )
        for type_name, found in harnesses(kind)
        if only(found)
    ]
    return pytest.mark.parametrize("harness", chosen, indirect=True)

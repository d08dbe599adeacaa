"""Offers the contract tests that every connector passes, as classes to subclass. It needs pytest."""

import pytest

# pytest explains a failed `assert` only in a module that it is told of before the import.
pytest.register_assert_rewrite(__name__ + ".driver", __name__ + ".sinks", __name__ + ".sources")

from faucet_tui.plugin.testing.sinks import ReplacingSinkContract, SinkContract  # noqa: E402
from faucet_tui.plugin.testing.sources import SourceContract  # noqa: E402

__all__ = ["ReplacingSinkContract", "SinkContract", "SourceContract"]

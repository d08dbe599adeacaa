import pytest

from faucet_tui.connectors.registry import type_names
from tests.contract.harness import OUTSIDE, SinkHarness, SourceHarness, harnesses


@pytest.mark.skipif(bool(OUTSIDE), reason="only another package is under test")
@pytest.mark.parametrize(("role", "kind"), [("source", SourceHarness), ("sink", SinkHarness)])
def test_every_registered_connector_has_a_harness(role, kind):
    assert {type_name for type_name, _ in harnesses(kind)} == set(type_names(role))

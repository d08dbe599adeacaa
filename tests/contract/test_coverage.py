import pytest

from faucet_tui.connectors.registry import type_names
from tests.contract.harness import SinkHarness, SourceHarness, harnesses


@pytest.mark.parametrize(("role", "kind"), [("source", SourceHarness), ("sink", SinkHarness)])
def test_every_registered_connector_has_a_harness(role, kind):
    assert {type_name for type_name, _ in harnesses(kind)} == set(type_names(role))

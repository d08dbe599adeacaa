import pyarrow as pa

from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.transforms.chain import chain
from faucet_tui.transforms.registry import config_model


def step(type_name, **config):
    block = config_model(type_name).model_validate(config)
    assert not list(block.problems())
    return block


def apply(batch, *steps):
    """A list is taken as JSON records, and a mapping as columns."""
    if isinstance(batch, list):
        batch = JsonBatch.from_records(batch)
    elif isinstance(batch, dict):
        batch = TableBatch(pa.table(batch))
    return chain(steps)(batch)

"""Runs a pipeline's transforms in order, as one."""

from collections.abc import Callable, Sequence

from faucet_tui.core.resources import load
from faucet_tui.data.batch import Batch
from faucet_tui.data.schema import UNKNOWN, Schema
from faucet_tui.transforms.config import TransformConfig


class Transform:
    """Applies a list of transforms to batches, on several threads at once."""

    def __init__(self, steps: Sequence[Callable[[Batch], Batch]] = ()) -> None:
        self._steps = steps

    def __call__(self, batch: Batch) -> Batch:
        """Transforms a batch. A RecordError says that the other records would pass without one of them."""
        for step in self._steps:
            if batch.rows:
                batch = step(batch)
        return batch

    def output_schema(self, schema: Schema) -> Schema:
        """Gives what is certain of the records that come out, where those that go in have `schema`."""
        return UNKNOWN if self._steps else schema


def chain(configs: Sequence[TransformConfig]) -> Transform:
    return Transform([load(config.implementation)(config) for config in configs])

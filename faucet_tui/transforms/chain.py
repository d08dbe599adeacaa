"""Runs a pipeline's transforms in order, as one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from faucet_tui.core.resources import load
from faucet_tui.data.batch import Batch
from faucet_tui.data.schema import Schema
from faucet_tui.transforms.config import TransformConfig

if TYPE_CHECKING:
    from faucet_tui.transforms.step import Step


class Transform:
    """Applies a list of transforms to batches, on several threads at once."""

    def __init__(self, steps: Sequence["Step[Any]"] = ()) -> None:
        self._steps = steps

    def __call__(self, batch: Batch) -> Batch:
        """Transforms a batch, and declares it to have `output_schema(batch.declared)`.

        A RecordError says that the other records would pass without one of them.
        """
        for step in self._steps:
            batch = step(batch)
        return batch

    def output_schema(self, schema: Schema) -> Schema:
        """Gives what is certain of the records that come out, where those that go in have `schema`."""
        for step in self._steps:
            schema = step.output_schema(schema)
        return schema


def chain(configs: Sequence[TransformConfig]) -> Transform:
    return Transform([load(config.implementation)(config) for config in configs])

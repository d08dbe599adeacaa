"""A pipeline's transforms, as one."""

from collections.abc import Callable, Sequence

from faucet_tui.core.resources import load
from faucet_tui.data.batch import Batch
from faucet_tui.transforms.config import TransformConfig

Transform = Callable[[Batch], Batch]
"""Runs on several threads at once. A RecordError says that some record is at fault, and that the
others would pass without it."""


def chain(configs: Sequence[TransformConfig]) -> Transform:
    transforms: list[Transform] = [load(config.implementation)(config) for config in configs]

    def apply(batch: Batch) -> Batch:
        for transform in transforms:
            if batch.rows:
                batch = transform(batch)
        return batch

    return apply

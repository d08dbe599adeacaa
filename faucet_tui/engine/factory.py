"""Builds an engine and its connectors from a pipeline's config, for a run, a backfill window or a replay."""

from dataclasses import replace
from typing import Any

from faucet_tui.config.models.pipeline import Pipeline
from faucet_tui.core.resources import load
from faucet_tui.data.batch import Batch
from faucet_tui.data.configs import ConnectorConfig
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.engine.engine import Engine
from faucet_tui.engine.settings import DeadLetterLimits, Settings
from faucet_tui.state.positions import Positions
from faucet_tui.transforms.chain import chain


def build_engine(pipeline: Pipeline, positions: Positions | None = None, **overrides: Any) -> Engine:
    """Builds the engine for one run. `overrides` are fields of `Settings`."""

    def build_sink(config: ConnectorConfig) -> Sink[Any]:
        return _DiscardingSink() if pipeline.dry_run else build_connector(config)

    return Engine(
        build_connector(pipeline.source),
        build_sink(pipeline.sink),
        chain(pipeline.transforms),
        replace(settings_of(pipeline), **overrides),
        positions,
        dead_letters=build_sink(pipeline.dlq.sink) if pipeline.dlq else None,
    )


def build_connector(config: ConnectorConfig) -> Any:
    """Imports and constructs the source or sink that `config` describes. It is not yet open."""
    return load(config.implementation)(config)


def settings_of(pipeline: Pipeline) -> Settings:
    dlq = pipeline.dlq
    return Settings(
        pipeline=pipeline.name,
        row=pipeline.row,
        source_type=pipeline.source.type_name,
        sink_type=pipeline.sink.type_name,
        into=pipeline.into,
        checkpoint=pipeline.checkpoint,
        backpressure=pipeline.backpressure,
        retry=pipeline.retry,
        dlq=DeadLetterLimits(dlq.takes_batches, dlq.max_failures_per_page, dlq.max_failures_total)
        if dlq
        else DeadLetterLimits(),
        drift=pipeline.drift,
        endless=pipeline.source.endless,
        continues=pipeline.source.continues,
        idempotent=pipeline.sink.idempotent,
        replacing=pipeline.replacing,
        has_transforms=bool(pipeline.transforms),
        limit=pipeline.limit,
        trial=pipeline.trial,
    )


class _DiscardingSink(Sink[int]):
    """Replaces every sink in a dry run, so that no destination is opened, created or written."""

    def open(self, opening: Opening) -> None:
        """There is nothing to open."""

    def prepare(self, batch: Batch) -> int:
        return batch.rows

    def write(self, write: Write[int]) -> None:
        """The engine has counted the rows."""

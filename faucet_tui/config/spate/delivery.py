"""The blocks that say how spate feeds a sink."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from faucet_tui.config.spate.blocks import Bytes, Count, Period, lacking
from faucet_tui.core.blocks import Block, Duration, Problem
from faucet_tui.core.sizes import MIB

_YEAR = 365 * 86400


class Batch(Block):
    """When spate seals a batch. Has no effect here."""

    max_rows: Count = 500_000
    """The most rows in a batch."""

    max_bytes: Bytes = 128 * MIB
    """The most bytes in a batch."""

    linger: Duration = 1.0
    """The longest wait for more rows."""


class Inflight(Block):
    """How many writes spate runs at once. Has no effect here."""

    max_per_shard: Count = 2
    """For each shard."""


class Retry(Block):
    """How a passing error is retried."""

    initial: Period = 0.1
    """The first wait."""

    max: Period = 10.0
    """The longest wait."""

    multiplier: Annotated[float, Field(ge=1, le=1e9)] = 2
    """With 1 every wait is the same. With more, each is twice the last."""

    jitter: Annotated[float, Field(ge=0, le=1)] = 0.2
    """Above 0, each wait is shortened by up to half."""

    max_attempts: Annotated[int, Field(ge=0)] = 0
    """Attempts in all. 0: no limit, so an outage is waited out."""

    def problems(self) -> Iterator[Problem]:
        if self.initial > self.max:
            written = "initial" if "initial" in self.model_fields_set else "max"
            yield Problem((written,), "the first wait (initial) must not be above the longest (max)")


class Breaker(Block):
    """When spate rests a replica. Has no effect here."""

    failure_threshold: Count = 3
    """Failures in a row that start a rest."""

    half_open_probes: Count = 1
    """Trial writes after a rest."""

    open_for: Annotated[Period, Field(le=_YEAR)] = 5.0
    """The length of a rest."""


class Queue(Block):
    """What may wait for a sink in spate. Has no effect here."""

    max_bytes: Bytes | None = None
    """The most bytes that may wait."""


class Chunk(Block):
    """How spate encodes rows."""

    target_bytes: Bytes = 64 * 1024
    """Has no effect here."""

    encode_policy: Literal["skip", "fail"] = "fail"
    """What a row that the sink cannot hold does. Only `fail` is supported: it stalls its partition."""

    def problems(self) -> Iterator[Problem]:
        if self.encode_policy == "skip":
            advice = "use fail, and a row that the sink cannot hold stalls its partition"
            yield lacking(("encode_policy",), "encode_policy skip", advice)


class Delivery(Block):
    """spate 0.2 has these inside a sink's keys, and 0.6 beside its type."""

    batch: Batch | None = None
    """When spate seals a batch. Has no effect here."""

    inflight: Inflight | None = None
    """How many writes spate runs at once. Has no effect here."""

    retry: Retry | None = None
    """How a passing error is retried. Unset: for ever, waiting from 100ms up to 10s."""

    breaker: Breaker | None = None
    """When spate rests a replica. Has no effect here."""

    chunk: Chunk | None = None
    """How spate encodes rows."""

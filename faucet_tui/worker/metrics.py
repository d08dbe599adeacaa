"""A run's snapshot as Prometheus metrics, under faucet-stream's names where it has them."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from faucet_tui.control.messages import (
    DURATION_BOUNDS,
    PartitionSnapshot,
    RowProgress,
    RunSnapshot,
    RunState,
    Stage,
    StageEffort,
)

_PER_PARTITION: dict[str, tuple[str, Callable[[PartitionSnapshot], float | None]]] = {
    "checkpoint_pending_batches": ("Batches past the watermark.", lambda one: one.pending),
    "checkpoint_max_pending_batches": ("The ceiling on pending batches.", lambda one: one.max_pending),
    "checkpoint_stalled_seconds": ("The stall timer; 0 when not stalled.", lambda one: one.stalled_s or 0),
    "checkpoint_fails_in_seconds": ("Time left before a stall fails the run.", lambda one: one.fails_in_s),
    "checkpoint_oldest_pending_seconds": (
        "Age of the oldest pending batch.",
        lambda one: one.oldest_pending_s or 0,
    ),
    "source_lag_records": ("Records past the watermark, where known.", lambda one: one.lag),
    "source_lag_bytes": ("Bytes past the watermark, where known.", lambda one: one.lag_bytes),
}


class RunCollector(Collector):
    def __init__(self, look: Callable[[], RunSnapshot]) -> None:
        self._look = look

    def collect(self) -> Iterator[Metric]:
        run = self._look()
        families = _Families(run.pipeline)
        for state in get_args(RunState):
            families.gauge(
                "pipeline_state", "1 for the run's state.", state == run.progress.state, state=state
            )
        for row in run.progress.rows:
            _add_row(families, run, row)
        for partition in run.progress.partitions:
            _add_partition(families, partition)
        if backfill := run.progress.backfill:
            counts = backfill.counts
            done = counts["done"] + counts["partial"]
            outcomes = {"ok": done - backfill.skipped, "err": counts["failed"], "skipped": backfill.skipped}
            for outcome, count in outcomes.items():
                families.counter("backfill_units", "Units that have ended.", count, outcome=outcome)
            families.gauge("backfill_progress_ratio", "The share of units done.", done / len(backfill.states))
        return iter(families.by_name.values())


class _Families:
    def __init__(self, pipeline: str) -> None:
        self._pipeline = pipeline
        self.by_name: dict[str, Metric] = {}

    def gauge(self, name: str, meaning: str, value: float, **labels: str) -> None:
        self._family(GaugeMetricFamily, name, meaning).add_sample(f"faucet_{name}", self._with(labels), value)

    def counter(self, name: str, meaning: str, value: float, **labels: str) -> None:
        family = self._family(CounterMetricFamily, name, meaning)
        family.add_sample(f"faucet_{name}_total", self._with(labels), value)

    def histogram(self, name: str, meaning: str, effort: StageEffort, **labels: str) -> None:
        family, labels = self._family(HistogramMetricFamily, name, meaning), self._with(labels)
        for bound, count in zip((*DURATION_BOUNDS, "+Inf"), accumulate(effort.durations), strict=True):
            family.add_sample(f"faucet_{name}_bucket", {**labels, "le": str(bound)}, count)
        family.add_sample(f"faucet_{name}_count", labels, effort.calls)
        family.add_sample(f"faucet_{name}_sum", labels, effort.seconds)

    def _family(self, kind: Callable[[str, str], Metric], name: str, meaning: str) -> Metric:
        if name not in self.by_name:
            self.by_name[name] = kind(f"faucet_{name}", meaning)
        return self.by_name[name]

    def _with(self, labels: dict[str, str]) -> dict[str, str]:
        return {"pipeline": self._pipeline, **labels}


def _add_row(families: _Families, run: RunSnapshot, row: RowProgress) -> None:
    families.gauge(
        "pipeline_in_flight", "1 while the row runs.", row.state in ("running", "draining"), row=row.id
    )
    families.gauge("pipeline_start_time_unix_seconds", "When the run began.", run.started_at, row=row.id)
    if row.dlq or row.dead_letters:
        labels = {"row": row.id, "connector": row.sink, "dlq_connector": row.dlq or ""}
        families.counter("sink_dlq_records", "Records set aside as dead letters.", row.dead_letters, **labels)
    if transform := row.effort.get("transform"):
        errors = transform.passing_errors + transform.permanent_errors
        families.counter(
            "transform_errors", "Batches that failed on their way to the sink.", errors, row=row.id
        )
    ends: tuple[tuple[str, str, str, Stage, int], ...] = (
        ("source", "page", row.source, "read", row.rows_read),
        ("sink", "write", row.sink, "write", row.rows_written),
    )
    for end, call, connector, stage, records in ends:
        labels = {"row": row.id, "connector": connector}
        families.counter(f"{end}_records", f"Records through the {end}.", records, **labels)
        if (effort := row.effort.get(stage)) is None:
            continue
        families.counter(f"{end}_{call}s", f"The {end}'s {call}s that succeeded.", effort.calls, **labels)
        families.gauge(f"{end}_in_flight", f"Calls into the {end} now.", effort.in_flight, **labels)
        families.histogram(f"{end}_{call}_duration_seconds", f"How long a {call} takes.", effort, **labels)
        for kind, count in (("passing", effort.passing_errors), ("permanent", effort.permanent_errors)):
            families.counter(
                f"{end}_errors", f"Calls into the {end} that failed.", count, kind=kind, **labels
            )


def _add_partition(families: _Families, partition: PartitionSnapshot) -> None:
    labels = {"row": partition.row, "partition": partition.id}
    for name, (meaning, measure) in _PER_PARTITION.items():
        if (value := measure(partition)) is not None:
            families.gauge(name, meaning, value, **labels)
    families.counter(
        "partition_records", "Records written from the partition.", partition.rows_written, **labels
    )
    families.gauge(
        "partition_state", "1, labelled with the partition's state.", 1, state=partition.state, **labels
    )

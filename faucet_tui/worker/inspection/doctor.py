"""`doctor`: examines source, sinks and state side by side, each check under a time-out."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, suppress
from functools import partial
from typing import Any

from faucet_tui.config.loaded import Loaded
from faucet_tui.control.inspection import Check, Part
from faucet_tui.core.durations import format_duration
from faucet_tui.core.loading import load
from faucet_tui.core.text import counted
from faucet_tui.data.batch import Batch
from faucet_tui.data.configs import SinkConfig
from faucet_tui.data.inspection import CheckFailedError, Examination, Keys, Outlook, offered
from faucet_tui.data.sink import Opening
from faucet_tui.worker.inspection.preview import safe
from faucet_tui.worker.inspection.sampling import Sample, Sampler
from faucet_tui.worker.inspection.state import check_state
from faucet_tui.worker.inspection.window import chosen_clock

PATIENCE = 8.0
"""Seconds for each check: less than the drivers' own time-outs, so that silence is reported as such."""

_SAMPLED_ROWS = 100
_GLANCE = 0.02


def examine(loaded: Loaded, patience: float = PATIENCE) -> list[Check]:
    """A call that hangs is left behind on its thread."""
    return _Doctor(loaded, patience).examine()


class _Part:
    """One examination on its own thread. `result` is `fallback` if that ends or is given up without one."""

    def __init__(
        self, name: Part, base: Keys, work: Callable[[Examination], Any], fallback: Any, prefix: str = ""
    ) -> None:
        self.name = name
        self.exam = Examination()
        self.result: Future[Any] = Future()
        self.thread = threading.Thread(target=self._run, name=f"doctor {name}", daemon=True)
        self._base = base
        self._work = work
        self._fallback = fallback
        self._prefix = prefix

    def give_up(self, patience: float) -> None:
        self.exam.give_up(format_duration(patience))
        self._settle(self._fallback)

    def checks(self) -> list[Check]:
        return [
            Check(
                self.name,
                self._prefix + found.title,
                found.outcome,
                safe(found.message),
                [*self._base, *found.keys],
            )
            for found in self.exam.findings
        ]

    def _run(self) -> None:
        with suppress(CheckFailedError), self.exam.checking("connector"):
            self._settle(self._work(self.exam))
        self._settle(self._fallback)

    def _settle(self, result: Any) -> None:
        with suppress(InvalidStateError):
            self.result.set_result(result)


class _Doctor:
    def __init__(self, loaded: Loaded, patience: float) -> None:
        clock, self._window = chosen_clock(loaded)
        self._pipeline = pipeline = loaded.pipeline(clock)
        self._patience = patience
        self._sampler = Sampler(pipeline.source, _SAMPLED_ROWS, pipeline.transforms)
        self._source = _Part("source", ("pipeline", "source", "config"), self._check_source, [])
        self._sink = _Part("sink", ("pipeline", "sink", "config"), self._check_sink, None)
        resumes = not loaded.needs_backfill
        self._state = _Part("state", ("pipeline",), lambda exam: check_state(pipeline, exam, resumes), 0)
        self._parts = [self._source, self._sink, self._state]
        if pipeline.dlq:
            # Letters are appended, and have fields of their own rather than the source's.
            check = partial(_check_destination, pipeline.dlq.sink, Outlook(list, Opening))
            self._parts.insert(2, _Part("sink", ("pipeline", "dlq", "sink", "config"), check, None, "dlq "))

    def examine(self) -> list[Check]:
        parts = self._parts
        self._load_connectors()
        for part in parts:
            part.thread.start()
        working = list(parts)
        while working:
            working[0].thread.join(_GLANCE)
            for part in [part for part in working if part.thread.is_alive()]:
                if part.exam.waited > self._patience:
                    part.give_up(self._patience)
            working = [part for part in working if not part.result.done()]
        self._source.thread.join(_GLANCE)
        if self._source.thread.is_alive():
            self._sampler.interrupt()
            self._source.thread.join(1)
        return [check for part in parts for check in part.checks()]

    def _load_connectors(self) -> None:
        """On a busy machine this is slow, and no fault of a server. A failure comes again as a check."""
        pipeline = self._pipeline
        for config in (pipeline.source, pipeline.sink, *([pipeline.dlq.sink] if pipeline.dlq else [])):
            with suppress(Exception):
                offered(config, "check_source")
                load(config.implementation)

    def _check_source(self, exam: Examination) -> list[Batch]:
        config = self._pipeline.source
        check = offered(config, "check_source")
        keys: Keys = check(config, exam) if check else ()
        if config.shared and not offered(config, "preview_config"):
            exam.warn("its rows were not read, as that could take partitions from a live run")
            return []
        with closing(self._sampler):
            with exam.checking("opens", *keys):
                self._sampler.open()
                if not exam.findings:
                    exam.ok(config.describe())
            with exam.checking("first rows", *keys, if_slow="a run will be as slow to start"):
                sample = self._sampler.read()
                self._judge(sample, exam)
        return sample.batches

    def _judge(self, sample: Sample, exam: Examination) -> None:
        within = f" in the {self._window}" if self._window else ""
        if sample.bad:
            first = sample.bad[0]
            bad = f"{first.place}: {first.reason} ({counted(len(sample.bad), 'bad record')} among the first)"
            if self._pipeline.dlq:
                exam.warn(f"{bad}; a run sends such records to the dlq")
            else:
                exam.fail(f"{bad}; a run stalls there, so mend the data or how it is read")
        elif sample.rows_read and not sample.rows_kept:
            exam.warn(f"the transforms keep none of the first {counted(sample.rows_read, 'row')}{within}")
        elif sample.rows_read:
            exam.ok(f"read {counted(sample.rows_read, 'row')}{within}")
        else:
            exam.warn(f"there are none{within or ' now'}, so their fields were not checked against the sink")

    def _check_sink(self, exam: Examination) -> None:
        outlook = Outlook(
            lambda: exam.await_result(self._source.result),
            lambda: Opening(self._pipeline.replacing, not exam.await_result(self._state.result)),
        )
        _check_destination(self._pipeline.sink, outlook, exam)


def _check_destination(config: SinkConfig, outlook: Outlook, exam: Examination) -> None:
    if check := offered(config, "check_sink"):
        check(config, exam, outlook)
        return
    # Opening a sink may create its destination.
    load(config.implementation)(config)
    exam.warn(f"{config.describe()} loads, but offers no way to check it without writing")

"""`dlq replay`: sends the letters that are not yet replayed to their row's sink."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime

from faucet_tui.config.clock import Clock
from faucet_tui.config.loading import Loaded
from faucet_tui.config.pipeline import DeadLetterQueue, Pipeline
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.control.letters import Replayed
from faucet_tui.core.errors import FaucetError, RefusedError
from faucet_tui.core.secrets import scrub
from faucet_tui.data.configs import SinkConfig
from faucet_tui.data.source import NoData
from faucet_tui.engine.engine import Engine
from faucet_tui.state.config import MemoryStateConfig
from faucet_tui.state.replays import Replays
from faucet_tui.worker.letters.ends import LettersConfig, RefusalsConfig, Round
from faucet_tui.worker.letters.listing import Pick, letters_of

_COMMIT_SECONDS = 0.5
"""What a kill can make it send twice."""


class Replaying:
    def __init__(self, rows: Sequence[Loaded], pick: Pick, *, dry_run: bool = False) -> None:
        self._rows = rows
        self._pick = pick
        self._outcome = Replayed(dry_run)
        self._found: set[str] = set()
        self._stopping = threading.Event()
        self._engine: Engine | None = None

    def run(self) -> Replayed:
        """Whatever is refused raises FaucetError before any letter is sent."""
        outcome = self._outcome
        with ExitStack() as held:
            rounds = [found for row in self._rows if (found := self._prepare(row, held))]
            if unknown := [each for each in self._pick.ids if each not in self._found]:
                raise FaucetError(
                    f"no letter picked has the id {unknown[0]}; `faucet-tui dlq list` shows them"
                )
            for pipeline, round_ in rounds:
                if outcome.dry_run:
                    self._rehearse(round_)
                elif not self._stopping.is_set():
                    outcome.error = self._send(pipeline, round_) or outcome.error
        if self._stopping.is_set() and outcome.remaining > len(outcome.failures):
            outcome.error = outcome.error or "it was stopped; run it again for the rest"
        outcome.notes = list(dict.fromkeys(map(scrub, outcome.notes)))
        return outcome

    def stop(self) -> None:
        """Drain. Safe from any other thread."""
        self._stopping.set()
        if self._engine:
            self._engine.stop()

    def _prepare(self, row: Loaded, held: ExitStack) -> tuple[Pipeline, Round] | None:
        # The claim comes first, so that what is read of earlier replays stays true.
        replays = None if self._outcome.dry_run else _claim(row, held)
        due = set()
        for letter in filter(self._pick.takes, letters_of(row, self._outcome.notes)):
            self._found.add(letter.id)
            if letter.state == "replayed":
                self._outcome.already_replayed += 1
            else:
                due.add(letter.id)
        if not due:
            return None
        self._outcome.remaining += len(due)
        pipeline = _destination(row, self._outcome.notes)
        letters = (letter for letter in letters_of(row, []) if letter.id in due)
        return pipeline, held.enter_context(closing(Round(pipeline, letters, replays, self._outcome)))

    def _rehearse(self, round_: Round) -> None:
        while not self._stopping.is_set() and round_.poll() is not NoData.END:
            round_.settle(round_.count)

    def _send(self, pipeline: Pipeline, round_: Round) -> str | None:
        self._engine = Engine(
            replace(
                pipeline,
                source=LettersConfig.of(round_),
                transforms=(),
                dlq=DeadLetterQueue(RefusalsConfig.of(round_), takes_batches=True),
                checkpoint=pipeline.checkpoint.model_copy(update={"interval": _COMMIT_SECONDS}),
            )
        )
        if self._stopping.is_set():
            self._engine.stop()
        return self._engine.run().error


def _claim(row: Loaded, held: ExitStack) -> Replays:
    replays = Replays(held.enter_context(row.state.open()), row.sample_pipeline().key)
    if not replays.claim():
        raise RefusedError(f"another process is replaying the letters of {row.name}; wait for it to end")
    return replays


def _destination(row: Loaded, notes: list[str]) -> Pipeline:
    """The row's pipeline, with its sink as it is now."""
    if isinstance(row.state, MemoryStateConfig):
        raise RefusedError(
            "the state is in memory, so nothing would remember which letters were replayed; "
            "use state of type file"
        )
    if token := min((each for each in row.sink_tokens if each.startswith("backfill.")), default=None):
        raise RefusedError(
            f"the sink has ${{{token}}}, and a letter does not say which unit it came from; "
            "mend the cause and backfill that range again, or replay with a profile that names one sink"
        )
    sink = row.require().sink.at(Clock(datetime.now(UTC).replace(microsecond=0)))
    if any(problem.severity == "error" for problem in sink.problems_continuing()):
        raise RefusedError(
            f"{sink.describe()} is overwritten by each run, so a replay would leave only the letters in it; "
            "mend the cause and run the pipeline again, or use append or upsert"
        )
    pipeline = replace(row.sample_pipeline(), sink=sink)
    if pipeline.replacing:
        notes.append(_fate_in(sink))
    return pipeline


def _fate_in(sink: SinkConfig) -> str:
    """What becomes of replayed rows in a sink that each run replaces."""
    if isinstance(sink, ParquetSinkConfig):
        return (
            f"a Parquet file cannot be added to, so a replay writes {sink.path.stem}-*.parquet beside "
            f"{sink.path}; the pipeline's next run replaces only {sink.path.name}, so delete those parts then"
        )
    return f"a replay adds to {sink.describe()}, but the pipeline's next run replaces it"

"""Replays dead letters: sends those not yet replayed through the engine to their matrix row's sink."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from faucet_tui.config.clock import Clock
from faucet_tui.config.loader import Config
from faucet_tui.config.models.pipeline import DeadLetterQueue, Pipeline
from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.connectors.csv.source import CsvDecoder
from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.files.content import ConvertedContent
from faucet_tui.connectors.files.decoder import RECORD_LIMIT
from faucet_tui.connectors.kafka.config import KafkaSourceConfig
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.control.dead_letters import DeadLetter, ReplayFailure, ReplayResult
from faucet_tui.core.errors import FaucetError, RecordError, RefusedError, explain
from faucet_tui.core.resources import load
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import counted, printable
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.configs import ConnectorConfig, SinkConfig, SourceConfig
from faucet_tui.data.dead_letters import restored
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.source import Feed, NoData, Poll, Position, Reader, Source
from faucet_tui.data.values import unescaped
from faucet_tui.engine.engine import Engine
from faucet_tui.state.config import MemoryStateConfig
from faucet_tui.state.replays import Replays
from faucet_tui.transforms.chain import chain
from faucet_tui.worker.dead_letters.listing import DeadLetterFilter, letters_of

_BY_HAND = "write the payload as a JSON object, and set payload_form to read"

_COMMIT_SECONDS = 0.5
"""What a kill can make it send twice."""


class Decoding:
    def __init__(self, source: SourceConfig) -> None:
        self._source = source
        self._headers: dict[str, CsvDecoder] = {}
        self._unpacker = None
        if isinstance(source, KafkaSourceConfig):
            from faucet_tui.connectors.kafka.envelope import Unpacker

            self._unpacker = Unpacker(source)

    def batch(self, text: str, partition: str) -> Batch:
        """Raises RecordError if it still cannot be decoded."""
        if self._unpacker:
            return self._unpacker.unpack_text(text)
        batch: Batch | None
        if isinstance(self._source, CsvSourceConfig):
            raw = unescaped(text, self._source.encoding) + b"\n"
            piece = self._decoder(self._source, partition).cut(raw, 1, final=True)
            batch, faults = (piece.batch, [bad.reason for bad in piece.bad]) if piece else (None, [])
        else:
            batch, lines = JsonBatch.from_block(unescaped(text))
            faults = [bad.reason for bad in lines]
        if faults or batch is None or not batch.rows:
            raise RecordError(f"it still cannot be decoded: {faults[0] if faults else 'it is blank'}")
        return batch

    def close(self) -> None:
        if self._unpacker:
            self._unpacker.close()

    def _decoder(self, source: CsvSourceConfig, path: str) -> CsvDecoder:
        """A row means nothing without the header of its file."""
        if path not in self._headers:
            decoder = CsvDecoder(path, source.model_copy(update={"batch_size": None}))
            encoding = source.encoding.removesuffix("-sig")
            content = ConvertedContent(path, codec(path, source.compression), encoding)
            try:
                with Path(path).open("rb") as file:
                    head = content.window(file.fileno(), 0, RECORD_LIMIT, growing=True)
                if decoder.begin(head.text, final=head.at_end) is None:
                    raise FaucetError(f"{path} is empty")
            except (OSError, FaucetError) as error:
                raise RecordError(
                    f"its file's header cannot be read ({explain(error)}); {_BY_HAND}"
                ) from None
            self._headers[path] = decoder
        return self._headers[path]


# The two ends that make the engine replay letters: their source, and a sink for those that fail again.
# Each letter is one batch and its number is the position, so a commit names the letters that are settled.


@dataclass(slots=True)
class _Sent:
    letter: DeadLetter
    rows: int = 0
    error: str | None = None
    split: int = 0
    """How many new letters stand for its refused records, since the sink took its others."""


class Round:
    """One row's letters, on their way from the queue to the sink. `replays` is None in a dry run."""

    def __init__(
        self,
        pipeline: Pipeline,
        letters: Iterator[DeadLetter],
        replays: Replays | None,
        outcome: ReplayResult,
    ) -> None:
        assert pipeline.dlq
        self._queue = pipeline.dlq.sink
        self._letters = letters
        self._replays = replays
        self._outcome = outcome
        self._transform = chain(pipeline.transforms)
        self._decoding = Decoding(pipeline.source)
        self._sent: dict[int, _Sent] = {}
        self._at_hand: DeadLetter | None = None
        self.count = 0

    def poll(self) -> Poll | NoData:
        # It stays at hand through a TransientError, such as that of a schema registry that is away.
        letter = self._at_hand = self._at_hand or next(self._letters, None)
        if letter is None:
            return NoData.END
        try:
            batch = self._due_to_sink(letter)
            sent = _Sent(letter, batch.rows)
        except RecordError as error:
            batch, sent = None, _Sent(letter, error=explain(error))
        self._sent[self.count], self._at_hand = sent, None
        self.count += 1
        return Poll(batch, self.count)

    def refused(self, envelopes: list[Record]) -> None:
        """All of one letter's records that the sink would not take."""
        sent = self._sent[envelopes[0]["position"] or 0]
        if len(envelopes) == sent.rows:
            sent.error = envelopes[0]["error"]["message"]
            return
        if self._replays:
            origin = {"partition": sent.letter.partition, "position": sent.letter.position}
            self._requeue([envelope | origin for envelope in envelopes])
        sent.split = len(envelopes)

    def settle(self, count: int) -> None:
        """The first `count` letters are durable in the sink, or have failed."""
        settled = {number: sent for number, sent in self._sent.copy().items() if number < count}
        if self._replays:
            self._replays.save(
                {sent.letter.id: sent.error and printable(sent.error) for sent in settled.values()}
            )
        for number, sent in settled.items():
            del self._sent[number]
            self._tell(sent)

    def close(self) -> None:
        self._decoding.close()

    def _due_to_sink(self, letter: DeadLetter) -> Batch:
        batch: Batch
        if isinstance(letter.payload, dict) and letter.payload_types:
            record = restored(letter.payload, letter.payload_types)
            batch = RowBatch(list(record), [tuple(record.values())])
        elif isinstance(letter.payload, dict):
            batch = JsonBatch.from_records([letter.payload])
        elif isinstance(letter.payload, str) and letter.payload_form == "text":
            batch = self._decoding.batch(letter.payload, letter.partition or "")
        else:
            raise RecordError("its payload is not a JSON object; write it as one")
        return batch if letter.payload_form == "transformed" else self._transform(batch)

    def _requeue(self, envelopes: list[Record]) -> None:
        sink: Sink[Any] = load(self._queue.implementation)(self._queue)
        try:
            sink.open(Opening())
            sink.write(Write([sink.prepare(JsonBatch.from_records(envelopes))]))
            sink.flush()
        finally:
            sink.close()

    def _tell(self, sent: _Sent) -> None:
        outcome, letter = self._outcome, sent.letter
        if sent.error is not None:
            outcome.failures.append(ReplayFailure(letter.id, letter.row, sent.error))
            return
        outcome.replayed += 1
        outcome.remaining += sent.split - 1
        if sent.split:
            outcome.notes.append(
                f"{letter.id} gave {counted(sent.rows, 'record')}, and the sink refused {sent.split:,}: "
                "each of those is now a letter of its own"
            )


class _OfRound(ConnectorConfig):
    type_name = "dlq"
    _round: Round = PrivateAttr()

    @classmethod
    def of(cls, round_: Round) -> Self:
        config = cls()
        config._round = round_
        return config

    def describe(self) -> str:
        return "dead letters"


class LettersConfig(_OfRound, SourceConfig):
    implementation = f"{__name__}:Letters"

    @property
    def continues(self) -> bool:
        """So the sink is added to, never replaced."""
        return True


class RefusalsConfig(_OfRound, SinkConfig):
    implementation = f"{__name__}:Refusals"


class Letters(Source, Reader):
    keeps_positions = True

    def __init__(self, config: LettersConfig) -> None:
        self._round = config._round

    def open(self, feed: Feed) -> None:
        feed.assign(["letters"], last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        return self

    def poll(self) -> Poll | NoData:
        return self._round.poll()

    def label(self, position: Position) -> str:
        return f"letter {position:,}"

    def commit(self, positions: Mapping[str, Position]) -> None:
        self._round.settle(positions.get("letters") or 0)


class Refusals(Sink[list[Record]]):
    def __init__(self, config: RefusalsConfig) -> None:
        self._round = config._round

    def open(self, opening: Opening) -> None:
        """There is nothing to connect to."""

    def prepare(self, batch: Batch) -> list[Record]:
        return batch.records()

    def write(self, write: Write[list[Record]]) -> None:
        self._round.refused([envelope for parcel in write.parcels for envelope in parcel])


class Replayer:
    def __init__(self, rows: Sequence[Config], pick: DeadLetterFilter, *, dry_run: bool = False) -> None:
        self._rows = rows
        self._pick = pick
        self._outcome = ReplayResult(dry_run)
        self._found: set[str] = set()
        self._stopping = threading.Event()
        self._engine: Engine | None = None

    def run(self) -> ReplayResult:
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

    def _prepare(self, row: Config, held: ExitStack) -> tuple[Pipeline, Round] | None:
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


def _claim(row: Config, held: ExitStack) -> Replays:
    replays = Replays(held.enter_context(row.state.open()), row.sample_pipeline().key)
    if not replays.claim():
        raise RefusedError(f"another process is replaying the letters of {row.name}; wait for it to end")
    return replays


def _destination(row: Config, notes: list[str]) -> Pipeline:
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
    sink = row.selected.sink.at(Clock(datetime.now(UTC).replace(microsecond=0)))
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

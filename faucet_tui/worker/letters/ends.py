"""The two ends that make the engine replay letters: their source, and a sink for those that fail again.

Each letter is one batch and its number is the position, so a commit names the letters that are settled.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import PrivateAttr

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.control.letters import Failure, Letter, Replayed
from faucet_tui.core.errors import RecordError, explain
from faucet_tui.core.loading import load
from faucet_tui.core.text import counted, printable
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.configs import ConnectorConfig, SinkConfig, SourceConfig
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.payload_types import restored
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.source import Feed, NoData, Poll, Position, Reader, Source
from faucet_tui.state.replays import Replays
from faucet_tui.transforms.chain import chain
from faucet_tui.worker.letters.decoding import Decoding


@dataclass(slots=True)
class _Sent:
    letter: Letter
    rows: int = 0
    error: str | None = None
    split: int = 0
    """How many new letters stand for its refused records, since the sink took its others."""


class Round:
    """One row's letters, on their way from the queue to the sink. `replays` is None in a dry run."""

    def __init__(
        self, pipeline: Pipeline, letters: Iterator[Letter], replays: Replays | None, outcome: Replayed
    ) -> None:
        assert pipeline.dlq
        self._queue = pipeline.dlq.sink
        self._letters = letters
        self._replays = replays
        self._outcome = outcome
        self._transform = chain(pipeline.transforms)
        self._decoding = Decoding(pipeline.source)
        self._sent: dict[int, _Sent] = {}
        self._at_hand: Letter | None = None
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

    def _due_to_sink(self, letter: Letter) -> Batch:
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
            outcome.failures.append(Failure(letter.id, letter.row, sent.error))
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

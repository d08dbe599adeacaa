"""Turning a batch into what the sink is given, with the records that cannot be set aside (rule 9)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from faucet_tui.core.errors import RecordError, explain
from faucet_tui.data.batch import Batch
from faucet_tui.data.dead_letters import Form, Reason, Rejected
from faucet_tui.data.schema import UNKNOWN, Schema

_Output = TypeVar("_Output")


@dataclass(frozen=True, slots=True)
class Part:
    """Transformed records. A batch is one part until a record in it is at fault."""

    batch: Batch
    index: int = 0
    """Of its first record, in the whole transformed batch."""
    payload: Any = None
    """None until the sink has prepared it."""

    def cut(self, start: int, stop: int) -> "Part":
        return Part(self.batch.slice(start, stop), self.index + start)

    def halves(self) -> list["Part"]:
        middle = self.batch.rows // 2
        return [self.cut(0, middle), self.cut(middle, self.batch.rows)]


@dataclass(slots=True)
class Prepared:
    parts: list[Part] = field(default_factory=list)
    rejected: list[Rejected] = field(default_factory=list)
    schema: Schema = UNKNOWN
    """If there are no parts: what was declared of the batch as it was read."""


@dataclass(frozen=True, slots=True)
class Preparer:
    transform: Callable[[Batch], Batch]
    encode: Callable[[Batch], Any]
    has_dlq: bool
    """Whether there is a dead-letter queue. Without one, a record at fault fails its batch."""

    def __call__(self, batch: Batch) -> Prepared:
        prepared, index = Prepared(), 0
        for _, transformed in self._bisect(Part(batch), self.transform, prepared, "read", "transform"):
            if transformed.rows:
                for part, payload in self._bisect(
                    Part(transformed, index), self.encode, prepared, "transformed", "partial"
                ):
                    prepared.parts.append(Part(part.batch, part.index, payload))
            index += transformed.rows
        if not prepared.parts:
            prepared.schema = batch.declared
        return prepared

    def _bisect(
        self, part: Part, make: Callable[[Batch], _Output], prepared: Prepared, form: Form, reason: Reason
    ) -> Iterator[tuple[Part, _Output]]:
        try:
            yield part, make(part.batch)
        except RecordError as error:
            if not self.has_dlq:
                raise
            if part.batch.rows == 1:
                prepared.rejected.append(Rejected(part.batch, form, reason, explain(error), part.index))
                return
        else:
            return
        for half in part.halves():
            yield from self._bisect(half, make, prepared, form, reason)

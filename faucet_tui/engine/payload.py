"""Turning a batch into what the sink is given, with the records that cannot be set aside (rule 9)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from faucet_tui.core.errors import RecordError, explain
from faucet_tui.data.batch import Batch
from faucet_tui.data.dead_letters import Form, Reason, Rejected

_Made = TypeVar("_Made")


@dataclass(frozen=True, slots=True)
class Part:
    """Transformed records. A batch is one part until a record in it is at fault."""

    batch: Batch
    index: int = 0
    """Of its first record, in the whole transformed batch."""
    parcel: Any = None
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


@dataclass(frozen=True, slots=True)
class Preparer:
    transform: Callable[[Batch], Batch]
    encode: Callable[[Batch], Any]
    sifts: bool
    """Whether there is a dead-letter queue. Without one, a record at fault fails its batch."""

    def __call__(self, batch: Batch) -> Prepared:
        prepared, index = Prepared(), 0
        for _, transformed in self._sift(Part(batch), self.transform, prepared, "read", "transform"):
            if transformed.rows:
                for part, parcel in self._sift(
                    Part(transformed, index), self.encode, prepared, "transformed", "partial"
                ):
                    prepared.parts.append(Part(part.batch, part.index, parcel))
            index += transformed.rows
        return prepared

    def _sift(
        self, part: Part, make: Callable[[Batch], _Made], prepared: Prepared, form: Form, reason: Reason
    ) -> Iterator[tuple[Part, _Made]]:
        try:
            yield part, make(part.batch)
        except RecordError as error:
            if not self.sifts:
                raise
            if part.batch.rows == 1:
                prepared.rejected.append(Rejected(part.batch, form, reason, explain(error), part.index))
                return
        else:
            return
        for half in part.halves():
            yield from self._sift(half, make, prepared, form, reason)

"""Some records that move together."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_BYTES = 2 * 1024 * 1024
"""What a source aims for when no `batch_size` is set."""

Record = dict[str, Any]
"""Values are None, bool, int, float, Decimal, str, bytes, date, time, datetime, list or dict.

A number that a float cannot hold digit for digit is a Decimal.
"""


Item = TypeVar("Item")
_MEASURED_ITEMS = 64


def estimated_bytes(items: Sequence[Item], size_of: Callable[[Item], int]) -> int:
    """The memory that Python objects hold, judged by a sample."""
    sample = items[:: max(1, len(items) // _MEASURED_ITEMS)]
    return sum(map(size_of, sample)) * len(items) // max(1, len(sample))


class Rows(NamedTuple):
    """Consecutive records that have the same fields."""

    names: tuple[str, ...]
    values: Sequence[tuple[Any, ...]]


class Batch(ABC):
    """Records in the form that their source gave, converted only when a sink needs another.

    A batch never changes. Every conversion is exact, or raises RecordError naming the field (rule 9).
    """

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About how much memory the batch holds."""

    @abstractmethod
    def json_lines(self) -> bytes | memoryview:
        """One JSON object a record, each ending in a newline."""

    @abstractmethod
    def records(self) -> list[Record]: ...

    def salvaged(self) -> list[Record]:
        """For dead letters only: the records, with a stand-in for any value that `records` refuses."""
        return self.records()

    @abstractmethod
    def tuples(self) -> list[Rows]:
        """The records in order, for SQL. A field that a record lacks is absent, which is not null."""

    @abstractmethod
    def table(self) -> "pa.Table":
        """A column for every field that any record has; a missing field is null there."""

    @abstractmethod
    def slice(self, start: int, stop: int) -> "Batch": ...

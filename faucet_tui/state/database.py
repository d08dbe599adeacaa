"""What positions and the ledger need of the database that holds them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self


class Database(ABC):
    """SQL that SQLite and Postgres both accept, with `?` for values. Safe to share between threads.

    Failures are FaucetErrors that name the store.
    """

    @abstractmethod
    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """All or nothing, durable when it ends, and never interleaved with another process's."""

    @abstractmethod
    def try_lock(self, name: str) -> bool:
        """Take a lock unless another process has it. It lasts until `close`, or this process's death."""

    @abstractmethod
    def is_locked(self, name: str) -> bool:
        """Whether any live process, this one included, has the lock."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""Defines what positions and the ledger need of the database that holds them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self


class Database(ABC):
    """Runs SQL that SQLite and Postgres both accept, with `?` for values. Thread-safe.

    Failures are FaucetErrors that name the store.
    """

    @abstractmethod
    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Opens a transaction that is durable at commit, and serialized with those of other processes."""

    @abstractmethod
    def try_lock(self, name: str) -> bool:
        """Takes a lock unless another process holds it. It lasts until `close`, or this process's death."""

    @abstractmethod
    def is_locked(self, name: str) -> bool:
        """Tells whether any live process, including this one, holds the lock."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

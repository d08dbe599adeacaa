"""Defines the interfaces that decode and encode a message's key or value."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from faucet_tui.data.schema import DataType


class Decoder(ABC):
    """Several threads may use one."""

    @abstractmethod
    def to_json(self, payload: bytes) -> bytes:
        """The value as JSON text on one line.

        Raises RecordError if the payload is at fault, and TransientError if a registry is away.
        """

    def types_of(self, payloads: Sequence[bytes | None]) -> list[DataType]:
        """Lists the types that the format declares for these payloads, which it has decoded."""
        return []

    def close(self) -> None:  # noqa: B027
        """Release any connection."""


class Encoder(ABC):
    """Several threads may use one."""

    @abstractmethod
    def encode(self, value: Any) -> bytes:
        """Any Record value, exactly, or RecordError (rule 9). No I/O."""

    def prefix(self, subject: str) -> bytes:
        """What goes before each encoded value. It may have to ask a registry, once for each subject."""
        return b""

    def close(self) -> None:  # noqa: B027
        """Release any connection."""

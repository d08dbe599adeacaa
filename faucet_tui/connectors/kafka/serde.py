"""Defines the interfaces that decode and encode a message's key or value."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from faucet_tui.data.schema import DataType


class Decoder(ABC):
    """Decodes payloads. Several threads may use one."""

    @abstractmethod
    def to_json(self, payload: bytes) -> bytes:
        """Gives the value as JSON text on one line.

        Raises RecordError if the payload is at fault, and TransientError if a registry is away.
        """

    def types_of(self, payloads: Sequence[bytes | None]) -> list[DataType]:
        """Lists the types that the format declares for these payloads, which it has decoded."""
        return []

    def close(self) -> None:  # noqa: B027
        """Releases any connection."""


class Encoder(ABC):
    """Encodes values. Several threads may use one."""

    @abstractmethod
    def encode(self, value: Any) -> bytes:
        """Encodes any Record value exactly, or raises RecordError (rule 9). No I/O."""

    def prefix(self, subject: str) -> bytes:
        """Gives what goes before each encoded value. It may have to ask a registry, once for each subject."""
        return b""

    def close(self) -> None:  # noqa: B027
        """Releases any connection."""

"""Text whose tokens have been looked up. It is kept in parts, so no value is ever scanned for tokens."""

from dataclasses import dataclass, field
from typing import Any

from faucet_tui.config.clock import Clock


@dataclass(frozen=True, slots=True)
class Secret:
    token: str
    value: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class ClockToken:
    token: str


Part = str | Secret | ClockToken


@dataclass(frozen=True, slots=True)
class Template:
    """Text that holds a secret or a clock token."""

    parts: tuple[Part, ...]

    @property
    def clock_tokens(self) -> list[str]:
        return [part.token for part in self.parts if isinstance(part, ClockToken)]

    @property
    def secret(self) -> bool:
        return any(isinstance(part, Secret) for part in self.parts)

    def render(self, clock: Clock) -> str:
        return "".join(
            [
                part
                if isinstance(part, str)
                else part.value
                if isinstance(part, Secret)
                else clock.render(part.token)
                for part in self.parts
            ]
        )

    def __str__(self) -> str:
        """With its secrets and clock tokens as they were written."""
        return "".join(part if isinstance(part, str) else f"${{{part.token}}}" for part in self.parts)


def render(value: Any, clock: Clock) -> Any:
    """A copy of plain data in which each template is text."""
    if isinstance(value, Template):
        return value.render(clock)
    if isinstance(value, dict):
        return {key: render(item, clock) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, clock) for item in value]
    return value

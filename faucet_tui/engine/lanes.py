"""The sink's lanes: each carries one write or flush at a time."""

DEADLINE = 60.0
"""Seconds that a write or flush may take before it is interrupted."""


class Lanes:
    def __init__(self, count: int) -> None:
        self.count = count
        self.free = list(reversed(range(count)))

    @property
    def busy(self) -> list[int]:
        return [lane for lane in range(self.count) if lane not in self.free]

    def take(self) -> int:
        return self.free.pop()

    def give_back(self, lane: int) -> None:
        self.free.append(lane)

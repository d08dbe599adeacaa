"""A count, and how fast it has grown lately."""

from collections import deque

_SPAN = 3.0
_GRAIN = 0.1


class Meter:
    __slots__ = ("_marks", "total")

    def __init__(self, now: float) -> None:
        self.total = 0
        self._marks: deque[tuple[float, int]] = deque([(now, 0)])

    def add(self, count: int, now: float) -> None:
        if now - self._marks[-1][0] >= _GRAIN:
            self._marks.append((now, self.total))
            while len(self._marks) > 1 and self._marks[1][0] <= now - _SPAN:
                self._marks.popleft()
        self.total += count

    def rate(self, now: float) -> float:
        """Per second, over the last few seconds."""
        before = next((total for at, total in self._marks if at >= now - _SPAN), self.total)
        return (self.total - before) / max(min(_SPAN, now - self._marks[0][0]), _GRAIN)

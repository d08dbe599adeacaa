"""A page of metrics, parsed. What has no series is None."""

from collections import defaultdict

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from faucet_tui.core.errors import FaucetError

_PREFIXES = ("faucet_", "spate_")
_LARGEST = 2.0**64


class Series:
    def __init__(self, page: bytes) -> None:
        # The parser is slow, so it is given only the lines that may be of use.
        lines = page.decode("utf-8-sig", "replace").split("\n")
        wanted = "\n".join(line for line in lines if line.startswith(_PREFIXES))
        self._by_name: dict[str, list[Sample]] = defaultdict(list)
        try:
            for family in text_string_to_metric_families(wanted):
                for sample in family.samples:
                    # Nothing that is read can be negative, infinite or NaN, except to say "unknown".
                    if 0 <= sample.value <= _LARGEST:
                        self._by_name[sample.name].append(sample)
        except (ValueError, IndexError, OverflowError):
            raise FaucetError("its answer is not in Prometheus's text format") from None

    def has(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._by_name)

    def values(self, name: str) -> list[float]:
        return [sample.value for sample in self._by_name.get(name, ())]

    def total(self, name: str) -> int | None:
        return int(sum(values)) if (values := self.values(name)) else None

    def most(self, name: str) -> float | None:
        return max(self.values(name), default=None)

    def by(self, name: str, *labels: str) -> dict[tuple[str, ...], float]:
        """The sum for each combination of these labels' values. A label that is absent is empty."""
        sums: dict[tuple[str, ...], float] = {}
        for sample in self._by_name.get(name, ()):
            key = tuple(sample.labels.get(label, "") for label in labels)
            sums[key] = sums.get(key, 0) + sample.value
        return sums

    def named(self, name: str, label: str) -> str:
        """Every value that the label has, as words."""
        return ", ".join(value for (value,) in self.by(name, label) if value)

    def chosen(self, name: str, label: str, *labels: str) -> dict[tuple[str, ...], str]:
        """For each combination of `labels`, the value of `label` on the series that is not 0."""
        return {key[1:]: key[0] for key, value in self.by(name, label, *labels).items() if value}

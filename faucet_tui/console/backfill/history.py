"""A pipeline's backfills, and what they cover. Reading them blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faucet_tui.config.loading import Loaded
from faucet_tui.console.backfill.coverage import Coverage
from faucet_tui.core.windows import parse_zone
from faucet_tui.planning.coverage import coverage
from faucet_tui.planning.plan import destination_of
from faucet_tui.planning.saved import reading_ledger
from faucet_tui.state.ledger import BackfillRecord, Ledger, Outcome


@dataclass(frozen=True, slots=True)
class Past:
    record: BackfillRecord
    counts: Mapping[Outcome, int]


@dataclass(frozen=True, slots=True)
class History:
    destination: str
    backfills: Sequence[Past] = ()
    """The last launched first."""
    coverage: Coverage | None = None


def read_history(loaded: Loaded) -> History:
    destination = destination_of(loaded)
    with reading_ledger(loaded) as ledger:
        if ledger is None:
            return History(destination)
        records = ledger.history(loaded.sample_pipeline().key)
        past = [Past(record, ledger.totals(record)[0]) for record in records]
        return History(destination, past, read_coverage(ledger, records, destination))


def read_coverage(ledger: Ledger, records: Sequence[BackfillRecord], destination: str) -> Coverage | None:
    """In the zone of the latest backfill into `destination`."""
    latest = next((record for record in records if record.destination == destination), None)
    if latest is None:
        return None
    return Coverage.of(coverage(ledger.spans(latest.pipeline, destination)), parse_zone(latest.timezone))

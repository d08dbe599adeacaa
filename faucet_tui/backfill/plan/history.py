"""Reports what the ledger knows of a pipeline, as `backfills --json` prints it."""

from dataclasses import asdict
from datetime import datetime
from typing import Any

from faucet_tui.backfill.plan.coverage import coverage
from faucet_tui.backfill.plan.planner import destination_of
from faucet_tui.backfill.plan.saved import anomalies_of, done_by_others, range_of, totals_of, units_of
from faucet_tui.backfill.plan.times import format_period
from faucet_tui.backfill.plan.units import bounds_of
from faucet_tui.config.loader import Config
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.windows import parse_zone
from faucet_tui.state.ledger import BackfillRecord, Ledger, UnitRecord

_NEVER_STARTED = UnitRecord("queued", 0)


def overview(config: Config, ledger: Ledger | None) -> dict[str, Any]:
    """Reports every backfill of the pipeline, and the coverage of its destination."""
    key, destination = config.sample_pipeline().key, destination_of(config)
    if ledger is None:
        return {
            "destination": destination,
            "timezone": config.backfill.timezone.key,
            "backfills": [],
            "coverage": [],
        }
    records = ledger.history(key)
    zones = (parse_zone(record.timezone) for record in records if record.destination == destination)
    zone = next(zones, config.backfill.timezone)
    return {
        "destination": destination,
        "timezone": zone.key,
        "backfills": [
            _backfill(ledger, record, len(anomalies_of(units_of(record), ledger.units(record.id))))
            for record in records
        ],
        "coverage": [
            {
                "start": start.astimezone(zone).isoformat(),
                "end": end.astimezone(zone).isoformat(),
                "range": format_period(start, end, zone),
                "state": state,
            }
            for start, end, state in coverage(ledger.spans(key, destination))
        ],
    }


def details(config: Config, ledger: Ledger | None, prefix: str) -> dict[str, Any]:
    """Reports the backfill whose id starts with `prefix`, with each of its windows."""
    known = ledger.history(config.sample_pipeline().key) if ledger else []
    matching = [record for record in known if record.id.startswith(prefix)]
    if ledger is None or len(matching) != 1:
        how_many = "several backfills have" if matching else "no backfill of this pipeline has"
        raise FaucetError(f"{how_many} an id that starts with {prefix!r}; `faucet-tui backfills` lists them")
    units, records = units_of(matching[0]), ledger.units(matching[0].id)
    flags, covered = anomalies_of(units, records), done_by_others(ledger, matching[0])
    listed = [
        dict(zip(("unit", "start", "end"), (unit.id, *bounds_of(unit)), strict=True))
        | asdict(records.get(unit.id, _NEVER_STARTED))
        | {"flag": flags.get(unit.id), "done_by_others": unit.id in covered}
        | ({"state": "done", "rows": None, "seconds": None, "error": None} if unit.id in covered else {})
        for unit in units
    ]
    return {**_backfill(ledger, matching[0], len(flags)), "units": listed}


def _backfill(ledger: Ledger, record: BackfillRecord, flagged: int) -> dict[str, Any]:
    counts, rows, by_others, _ = totals_of(ledger, record)
    launched = datetime.fromtimestamp(record.launched_at, parse_zone(record.timezone))
    return {
        "id": record.id,
        "descriptor": record.descriptor,
        "range": range_of(record),
        "start": None if record.by_bookmark else record.start,
        "end": None if record.by_bookmark else record.end,
        "window": record.window,
        "timezone": record.timezone,
        "into": record.request.get("into"),
        "fill_gaps": bool(record.gaps),
        "destination": record.destination,
        "launched_at": launched.isoformat(timespec="seconds"),
        "live": record.live,
        "planned": record.planned,
        "counts": counts,
        "done_by_others": by_others,
        "rows": rows,
        "flagged": flagged,
        "fingerprint": dict(record.fingerprint),
    }

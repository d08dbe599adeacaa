"""Seeded rows: id, first_name, country, amount, created_at, active and a small JSON column."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path
from random import Random

COLUMNS = ("id", "first_name", "country", "amount", "created_at", "active", "attributes")

_NAMES = ("Ada", "Björn", "Chidi", "Dolores", "Emre", "Fatima", "Gus", "Hana", "Iker", "Jun", "Léa", "Marek")
_COUNTRIES = ("BR", "DE", "ES", "FR", "GB", "IN", "JP", "NG", "PL", "US")
_TIERS = ("free", "team", "business")


def rows(count):
    random = Random(7)
    for number in range(1, count + 1):
        created = datetime.fromtimestamp(1_767_225_600 + random.randrange(31_536_000), UTC)
        yield (
            number,
            random.choice(_NAMES),
            random.choice(_COUNTRIES),
            random.randrange(1_000_000) / 100,
            created.strftime("%Y-%m-%dT%H:%M:%SZ"),
            random.random() < 0.7,
            {"tier": random.choice(_TIERS), "score": random.randrange(100), "tags": ["a", "b"]},
        )


def csv_file(folder: Path, count):
    path = folder / f"rows-{count}.csv"
    if not path.exists():
        draft = path.with_suffix(".tmp")
        with draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(COLUMNS)
            for *plain, active, attributes in rows(count):
                writer.writerow((*plain, json.dumps(active), json.dumps(attributes, separators=(",", ":"))))
        draft.rename(path)
    return path

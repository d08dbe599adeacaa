"""CSV → SQLite upsert with the standard library, as one statement in one transaction."""

import csv
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

with Path(sys.argv[1]).open(encoding="utf-8", newline="") as file:
    rows = csv.reader(file)
    columns = next(rows)
    values = ", ".join("?" * len(columns))
    updates = ", ".join(f"{name} = excluded.{name}" for name in columns if name != "id")
    upsert = f"INSERT INTO orders VALUES ({values}) ON CONFLICT (id) DO UPDATE SET {updates}"
    with closing(sqlite3.connect("out.db")) as database, database:
        database.executemany(upsert, rows)

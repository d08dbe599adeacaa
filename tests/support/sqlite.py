"""Looking at a SQLite database from outside."""

import sqlite3
from contextlib import closing


def run_script(script, path="app.db"):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def select(query, path="app.db"):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(query).fetchall()


def insert(table, rows, path="app.db"):
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

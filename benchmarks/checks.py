"""Whether an output holds exactly the seeded rows: by value, in any order, each as often as it should.

An output is a DuckDB table expression. Spelling does not count: `1.50` is `"1.5"`, `t` is true, `Z` is
`+00:00`, and a JSON column may be text, an object or a struct. Columns that a tool adds are passed over.
"""

from functools import cache

import duckdb

from benchmarks.dataset import COLUMNS, csv_file
from benchmarks.folders import WORK

_ATTRIBUTES = '{"tier": "VARCHAR", "score": "DOUBLE", "tags": ["VARCHAR"]}'
_VALUES = f"""id::DOUBLE, first_name, country, amount::DOUBLE, created_at::TIMESTAMPTZ, active::BOOLEAN,
    json_transform(attributes::JSON, '{_ATTRIBUTES}')"""


def _quoted(path):
    return "'{}'".format(str(WORK / path).replace("'", "''"))


def in_csv(path):
    return f"read_csv({_quoted(path)}, header = true, all_varchar = true, quote = '\"', escape = '\"')"


def in_jsonl(path, columns=COLUMNS, read_as="VARCHAR"):
    return f"read_ndjson({_quoted(path)}, columns = {dict.fromkeys(columns, read_as)})"


def in_parquet(path):
    return f"read_parquet({_quoted(path)})"


def _digest(table, values):
    settings = {"autoinstall_known_extensions": False, "temp_directory": str(WORK / "spill")}
    with duckdb.connect(config=settings) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        return database.execute(f"SELECT count(*), sum(hash(row({values}))) FROM {table}").fetchone()


_expected = cache(_digest)


def agree(output, values, seeded, seeded_values, times=1):
    """Whether `values` of `output` are `seeded_values` of `seeded`, `times` over."""
    expected = tuple(part * times for part in _expected(seeded, seeded_values))
    try:
        return _digest(output, values) == expected
    except (duckdb.IOException, duckdb.DataError, duckdb.ProgrammingError) as error:
        print(f"an output cannot be read: {error}")
        return False


def holds(output, rows, times=1):
    """The check that `output` holds the first `rows` rows, `times` over."""
    return lambda: agree(output, _VALUES, in_csv(csv_file(rows)), _VALUES, times)

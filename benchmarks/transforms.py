"""A chain of five transforms, on CSV and on JSONL."""

from functools import partial

from benchmarks.checks import agree, in_csv, in_jsonl
from benchmarks.contenders import Contender, block, faucet, ours, script
from benchmarks.dataset import csv_file, jsonl_file
from benchmarks.files import JSONL_SINK
from benchmarks.harness import compare

CHAIN = [
    block("filter", path="country", op="ne", value="US"),
    block("cast", fields={"id": "int", "amount": "float", "active": "bool"}),
    block("rename_field", fields={"first_name": "name"}),
    block("drop", fields=["attributes"]),
    block("set", values={"origin": "shop"}),
]
# Each field of the output, and what it is to hold. A number left as text keeps its quotes, and so differs.
_FIELDS = {
    "id": ("id::VARCHAR", "id"),
    "amount": ("TRY_CAST(amount::VARCHAR AS DOUBLE)", "amount::DOUBLE"),
    "active": ("active::VARCHAR", "active"),
    "name": ("name ->> '$'", "first_name"),
    "country": ("country ->> '$'", "country"),
    "created_at": ("created_at ->> '$'", "created_at"),
    "origin": ("origin ->> '$'", "'shop'"),
    "first_name": ("first_name IS NULL", "true"),
    "attributes": ("attributes IS NULL", "true"),
}


def is_transformed(rows):
    found, expected = map(", ".join, zip(*_FIELDS.values(), strict=True))
    kept = f"{in_csv(csv_file(rows))} WHERE country <> 'US'"
    return agree(in_jsonl("out.jsonl", _FIELDS, read_as="JSON"), found, kept, expected)


def transforms(rows, rounds):
    check = partial(is_transformed, rows)
    for kind, path in (("csv", csv_file(rows)), ("jsonl", jsonl_file(rows))):
        ends = (block(kind, path=path), JSONL_SINK)
        contenders = [
            Contender("one-shot polars", script("polars_transforms", path), check, role="limit"),
            Contender("faucet-tui", ours(*ends, transforms=CHAIN), check),
        ]
        if kind == "csv":  # faucet has no JSONL source.
            contenders.append(faucet(*ends, check, transforms=CHAIN))
        compare(f"{kind.upper()} → five transforms → JSONL, {rows:,} rows", contenders, rounds, most_mib=200)

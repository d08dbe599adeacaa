"""Implements the transforms of top-level fields: select, drop, set, rename_field, redact and hash."""

import base64
import hashlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from blake3 import blake3

from faucet_tui.data.batch import Record
from faucet_tui.data.values import json_value
from faucet_tui.transforms.columns import Column, ColumnBatch
from faucet_tui.transforms.fields_config import (
    DropConfig,
    HashConfig,
    RedactConfig,
    RenameFieldConfig,
    SelectConfig,
    SetConfig,
)
from faucet_tui.transforms.step import Step, Value, as_json_has_it, distinct


class Select(Step[SelectConfig]):
    def on_record(self, record: Record) -> list[Record]:
        return [self._kept(record)]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        return batch.having(self._kept(batch.columns))

    def _kept(self, fields: Mapping[str, Value]) -> dict[str, Value]:
        return {name: fields[name] for name in self.config.fields if name in fields}


class Drop(Step[DropConfig]):
    def on_record(self, record: Record) -> list[Record]:
        return [self._kept(record)]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        return batch.having(self._kept(batch.columns))

    def _kept(self, fields: Mapping[str, Value]) -> dict[str, Value]:
        kept = dict(fields)
        for name in self.config.fields:
            kept.pop(name, None)
        return kept


class RenameField(Step[RenameFieldConfig]):
    def on_record(self, record: Record) -> list[Record]:
        return [self._renamed(record)]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        return batch.having(self._renamed(batch.columns))

    def _renamed(self, fields: Mapping[str, Value]) -> dict[str, Value]:
        names = map(self.config.fields.get, fields, fields)
        return distinct(zip(names, fields.values(), strict=True), "drop or rename the other one first")


class Set(Step[SetConfig]):
    def on_record(self, record: Record) -> list[Record]:
        return [record | self.config.values]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        added = {name: Column.repeating(value, batch.rows) for name, value in self.config.values.items()}
        return batch.having({**batch.columns, **added})


class Redact(Step[RedactConfig]):
    def on_record(self, record: Record) -> list[Record]:
        return [self._masked(record, self.config.mask)]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        return batch.having(self._masked(batch.columns, Column.repeating(self.config.mask, batch.rows)))

    def _masked(self, fields: Mapping[str, Value], mask: Value) -> dict[str, Value]:
        return {**fields, **{name: mask for name in self.config.fields if name in fields}}


class Hash(Step[HashConfig]):
    def __init__(self, config: HashConfig) -> None:
        super().__init__(config)
        self._salt = (config.salt or "").encode(errors="surrogateescape")
        self._function: Any = blake3 if config.algorithm == "blake3" else hashlib.sha256

    def on_record(self, record: Record) -> list[Record]:
        record = dict(record)
        for name in self.config.fields:
            if name in record:
                record[self.config.into or name] = self._digest(name, record[name])
        return [record]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        columns = dict(batch.columns)
        for name in filter(columns.__contains__, self.config.fields):
            digests = columns[name].mapped(name, partial(self._digest, name), pa.string())
            columns[self.config.into or name] = digests
        return batch.having(columns)

    def _digest(self, name: str, value: Any) -> str | None:
        if value is None:
            return None
        value = as_json_has_it(value)
        content = value.encode(errors="surrogatepass") if isinstance(value, str) else json_value(name, value)
        digest: bytes = self._function(self._salt + content).digest()
        return digest.hex() if self.config.encoding == "hex" else base64.b64encode(digest).decode()

"""select, drop, set, rename_field and redact, none of which reads a value."""

from collections.abc import Mapping

from faucet_tui.data.batch import Record
from faucet_tui.transforms.columns import Column, ColumnBatch
from faucet_tui.transforms.fields_config import (
    DropConfig,
    RedactConfig,
    RenameFieldConfig,
    SelectConfig,
    SetConfig,
)
from faucet_tui.transforms.step import Step, Value, distinct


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

import base64
import hashlib
from functools import partial
from typing import Any

import pyarrow as pa
from blake3 import blake3

from faucet_tui.data.batch import Record
from faucet_tui.data.values import json_value
from faucet_tui.transforms.columns import ColumnBatch
from faucet_tui.transforms.fields_config import HashConfig
from faucet_tui.transforms.step import Step
from faucet_tui.transforms.values import as_json_has_it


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

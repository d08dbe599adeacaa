from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from tests.contract.harness import SinkHarness, SourceHarness


class ParquetSource(SourceHarness):
    def keys(self):
        return {"source": {"type": "local_path", "path": "in.parquet"}}

    def stock(self, records):
        schema = pa.schema({"id": pa.int64(), "note": pa.string()})
        pq.write_table(pa.Table.from_pylist(records, schema), "in.parquet", row_group_size=10)
        return records


class ParquetSink(SinkHarness):
    replacing_keys: ClassVar = {"destination": {"type": "local_path", "path": "out/all.parquet"}}

    def keys(self):
        return {"destination": {"type": "local_path", "path": "out"}}

    def read(self):
        parts = sorted(Path("out").glob("[!.]*.parquet"))
        return [record for part in parts for record in pq.ParquetFile(part).read().to_pylist()]

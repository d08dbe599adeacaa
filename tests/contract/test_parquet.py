from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from faucet_tui.plugin.testing import ReplacingSinkContract, SourceContract


class TestParquetSource(SourceContract):
    type_name = "parquet"

    def config(self):
        return {"source": {"type": "local_path", "path": "in.parquet"}}

    def seed(self, records):
        schema = pa.schema({"id": pa.int64(), "note": pa.string()})
        pq.write_table(pa.Table.from_pylist(records, schema), "in.parquet", row_group_size=10)
        return records


class TestParquetSink(ReplacingSinkContract):
    type_name = "parquet"

    def config(self):
        return {"destination": {"type": "local_path", "path": "out"}}

    def replacing_config(self):
        return {"destination": {"type": "local_path", "path": "out/all.parquet"}}

    def read(self):
        parts = sorted(Path("out").glob("[!.]*.parquet"))
        return [record for part in parts for record in pq.ParquetFile(part).read().to_pylist()]

import gzip
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from tests.contract.harness import SinkHarness, SourceHarness
from tests.support.s3 import Bucket


class _InBucket:
    def __init__(self, request):
        super().__init__(request)
        self.bucket = Bucket(request.getfixturevalue("monkeypatch"))


class S3LinesSource(_InBucket, SourceHarness):
    def keys(self):
        return self.bucket.keys(prefix="in/")

    def stock(self, records):
        lines = [json.dumps(record) + "\n" for record in records]
        self.bucket.put("in/a.jsonl", "".join(lines[:30]))
        self.bucket.put("in/b.jsonl.gz", gzip.compress("".join(lines[30:]).encode()))
        return records


class S3ArraySource(_InBucket, SourceHarness):
    def keys(self):
        return self.bucket.keys(file_format="json_array")

    def stock(self, records):
        self.bucket.put("a.json", json.dumps(records, indent=2))
        return records


class S3ParquetSource(_InBucket, SourceHarness):
    def keys(self):
        return self.bucket.keys(file_format="parquet")

    def stock(self, records):
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(records, pa.schema({"id": "int64", "note": "string"})), file)
        self.bucket.put("a.parquet", file.getvalue())
        return records


class S3LinesSink(_InBucket, SinkHarness):
    def keys(self):
        return self.bucket.keys(prefix="out/")

    def read(self):
        lines = b"".join(self.bucket.objects().values()).splitlines()
        return [json.loads(line, parse_float=_number) for line in lines]


class S3ParquetSink(_InBucket, SinkHarness):
    def keys(self):
        return self.bucket.keys(prefix="out/", format="parquet")

    def read(self):
        return self.bucket.parquet_records()


def _number(digits):
    return float(digits) if repr(float(digits)) == digits else Decimal(digits)

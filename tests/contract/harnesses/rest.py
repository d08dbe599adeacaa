from tests.contract.harness import SourceHarness
from tests.support.api import started


class RestSource(SourceHarness):
    can_be_missing = False
    repeats_on_resume = 1000
    """A new run starts at the first page."""

    def __init__(self, request):
        super().__init__(request)
        self.records = []
        self.api = started(request, lambda asked: self.records[int(asked.query["offset"]) :][:20])

    def keys(self):
        return {"base_url": self.api.url, "pagination": {"type": "Offset", "limit": 20}}

    def stock(self, records):
        self.records = records
        return records


class IncrementalRestSource(RestSource):
    def keys(self):
        return {**super().keys(), "replication_method": {"type": "Incremental"}, "replication_key": "id"}

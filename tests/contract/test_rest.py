import pytest

from faucet_tui.plugin.testing import SourceContract
from tests.support.api import started


class TestRestSource(SourceContract):
    type_name = "rest"
    can_be_missing = False
    repeats_on_resume = 1000
    """A new run starts at the first page."""

    @pytest.fixture(autouse=True)
    def set_up(self, request):
        self.records = []
        self.api = started(request, lambda asked: self.records[int(asked.query["offset"]) :][:20])

    def config(self):
        return {"base_url": self.api.url, "pagination": {"type": "Offset", "limit": 20}}

    def seed(self, records):
        self.records = records
        return records


class TestIncrementalRestSource(TestRestSource):
    def config(self):
        return {**super().config(), "replication_method": {"type": "Incremental"}, "replication_key": "id"}

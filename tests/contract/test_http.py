import pytest

from faucet_tui.plugin.testing import SinkContract
from tests.support.api import started


class TestHttpSink(SinkContract):
    type_name = "http"

    @pytest.fixture(autouse=True)
    def set_up(self, request):
        self.api = started(request)

    def config(self):
        return {"url": self.api.url, "batch_mode": {"type": "Array"}}

    def read(self):
        return [record for request in self.api.requests for record in request.json]

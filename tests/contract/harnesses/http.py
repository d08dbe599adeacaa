from tests.contract.harness import SinkHarness
from tests.support.api import started


class HttpSink(SinkHarness):
    def __init__(self, request):
        super().__init__(request)
        self.api = started(request)

    def keys(self):
        return {"url": self.api.url, "batch_mode": {"type": "Array"}}

    def read(self):
        return [record for request in self.api.requests for record in request.json]

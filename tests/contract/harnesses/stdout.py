from tests.contract.harness import SinkHarness
from tests.contract.harnesses.jsonl import parse


class StdoutSink(SinkHarness):
    def __init__(self, request):
        super().__init__(request)
        self.capture = request.getfixturevalue("capfdbinary")
        self.printed = b""

    def keys(self):
        return {}

    def read(self):
        self.printed += self.capture.readouterr().out
        return parse(self.printed)

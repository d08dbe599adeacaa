import pytest

from faucet_tui.plugin.testing import SinkContract
from tests.contract.test_jsonl import parse


class TestStdoutSink(SinkContract):
    type_name = "stdout"

    @pytest.fixture(autouse=True)
    def set_up(self, capfdbinary):
        self.capture = capfdbinary
        self.printed = b""

    def config(self):
        return {}

    def read(self):
        self.printed += self.capture.readouterr().out
        return parse(self.printed)

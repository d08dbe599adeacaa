import json

from faucet_tui.connectors.datagen.source import Storefront
from tests.contract.harness import SourceHarness


class DatagenSource(SourceHarness):
    can_be_empty = can_be_missing = False
    count = 2

    def keys(self):
        return {"count": self.count, "partitions": 2, "tick_interval": "0s", "epoch_ms": 0}

    def stock(self, records):
        self.count = len(records)
        shop = Storefront(seed=0, partitions=2)
        lines = shop.events(0, 0, (self.count + 1) // 2, int) + shop.events(1, 0, self.count // 2, int)
        return [json.loads(line) for line in lines.splitlines()]

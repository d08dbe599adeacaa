import json

from faucet_tui.connectors.datagen.source import Storefront
from faucet_tui.plugin.testing import SourceContract


class TestDatagenSource(SourceContract):
    type_name = "datagen"
    can_be_empty = can_be_missing = False
    count = 2

    def config(self):
        return {"count": self.count, "partitions": 2, "tick_interval": "0s", "epoch_ms": 0}

    def seed(self, records):
        self.count = len(records)
        shop = Storefront(seed=0, partitions=2)
        lines = shop.events(0, 0, (self.count + 1) // 2, int) + shop.events(1, 0, self.count // 2, int)
        return [json.loads(line) for line in lines.splitlines()]

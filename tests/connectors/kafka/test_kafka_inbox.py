import threading

import pytest

from faucet_tui.connectors.kafka.cluster import Place
from faucet_tui.connectors.kafka.fetcher import Inbox, Received


@pytest.mark.parametrize(("batch_size", "count"), [(None, 6), (0, 6), (3, 3), (4, 4), (9, 6)])
def test_a_batch_size_of_zero_is_no_limit(batch_size, count):
    inbox = Inbox(Place("orders", 0), 0, threading.Condition())
    for start in (0, 3):
        inbox.put(Received(range(start, start + 3), [b"{}"] * 3, [], [], [], 6))
    messages, position = inbox.peek(batch_size)
    assert (list(messages.offsets), position) == (list(range(count)), count)

import weakref
from contextlib import closing

import httpx

from faucet_tui.connectors.http.transport import Transport


def test_a_request_is_freed_without_waiting_for_the_garbage_collector(api):
    request = httpx.Request("POST", api.url, content=b"{}")
    held = weakref.ref(request)
    with closing(Transport(10)) as transport:
        assert transport.exchange(request).status == 200
        del request
        assert held() is None

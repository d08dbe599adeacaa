from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def in_background():
    with ThreadPoolExecutor() as threads:
        started = []

        def begin(coordinator):
            started.append(coordinator)
            return threads.submit(coordinator.run)

        yield begin
        for coordinator in started:
            coordinator.stop()

import pytest


@pytest.fixture
def harness(request):
    return request.param(request)

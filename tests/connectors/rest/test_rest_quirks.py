"""APIs that bend the rules, and must still be read to their end."""

import pytest

from faucet_tui.core.errors import FaucetError
from tests.support.api import Answer
from tests.support.connectors import build, read_all

NUMBERED = {
    "pagination": {"type": "PageNumber", "param_name": "page", "start_page": 1},
    "records_path": "$.data[*]",
}


def read(api, **keys):
    return read_all(build("source", "rest", base_url=api.url, **keys))


@pytest.mark.parametrize("link", ['/2?a=1,2; rel="next"', "/0; rel=prev, /2?a=1,2; rel=next, /9; rel=last"])
def test_a_link_without_its_brackets_is_followed(api, link):
    api.script(Answer([{"id": 1}], headers={"Link": link}), [{"id": 2}])
    assert read(api, pagination={"type": "LinkHeader"}) == [{"id": 1}, {"id": 2}]
    assert api.requests[1].target == "/2?a=1,2"


@pytest.mark.parametrize("fine", ["OK", {"code": 0}])
def test_an_error_field_that_came_with_records_too_is_no_error(api, fine):
    api.script({"error": fine, "data": [{"id": 1}]}, {"error": fine, "data": []})
    assert read(api, **NUMBERED) == [{"id": 1}]


def test_an_error_field_that_changes_as_the_records_end_is_an_error(api):
    api.script({"error": "OK", "data": [{"id": 1}]}, {"error": "quota", "data": []})
    with pytest.raises(FaucetError, match=r"an error and no records.*quota"):
        read(api, **NUMBERED)

"""APIs that bend the rules, and must still be read to their end."""

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.plugin.testing.driver import build, read_all
from tests.support.api import Answer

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


@pytest.mark.parametrize(
    ("path", "answer", "words"),
    [
        ("$.data[*]", {"data": None, "message": "quota"}, "null at $.data: "),
        ("$.data[*]", {"data": None, "error": {"code": 7}}, "null at $.data: "),
        ("$.data[*]", {"data": "busy"}, "a single value at $.data: "),
        ("$.data[*]", {"data": False}, "a single value at $.data: "),
        ("$.data[*]", {}, "nothing at $.data: "),
        ("$.data[*]", b"null", "null at $: "),
        (None, b"null", "null at $: "),
        ("$.data", {"data": None}, "null at $.data: "),
        ("$.data.items[*]", {"data": None}, "null at $.data: "),
        ("$.data[?@.id]", {"data": None}, "null at $.data: "),
        ("$.data[0].items[*]", {"data": [{"items": None}]}, "null at $.data[0].items: "),
        ("$.data[*].node", {"data": [{"id": 1}]}, "nothing at $.data[*].node: "),
        ("$..items[*]", {"message": "quota"}, "nothing at $..items: "),
        ("$['a b'][*]", {"a b": None}, "null at $['a b']: "),
    ],
)
def test_what_stands_in_the_place_of_the_list_is_not_the_end(api, path, answer, words):
    api.script(answer)
    with pytest.raises(FaucetError) as refusal:
        read(api, records_path=path)
    assert words in str(refusal.value)
    assert read(api, records_path=path, allow_missing_records_path=True) == []


def test_a_null_page_between_others_fails_the_read(api):
    api.script({"data": [{"id": 1}]}, {"data": None}, {"data": [{"id": 2}]})
    with pytest.raises(FaucetError, match="null at"):
        read(api, **NUMBERED)


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("$.data[*]", {"data": []}),
        ("$.data[*]", {"data": {}}),
        ("$.data[*]", b""),
        (None, []),
        ("$.data[*].node", {"data": []}),
        ("$.data[0].items[*]", {"data": []}),
        ("$.data[?@.id > 1]", {"data": [{"id": 1}]}),
        ("$..items[*]", {"data": {"items": []}}),
        ("$..items[*]", {"data": []}),
    ],
)
def test_an_empty_list_is_an_empty_page(api, path, answer):
    api.script(answer)
    assert read(api, records_path=path) == []


def test_an_error_field_that_changes_as_the_records_end_is_an_error(api):
    api.script({"error": "OK", "data": [{"id": 1}]}, {"error": "quota", "data": []})
    with pytest.raises(FaucetError, match=r"an error and no records.*quota"):
        read(api, **NUMBERED)

"""`test_<type>.py` holds a subclass of a contract for each way of using that built-in connector."""

import pytest

SLOW = {
    "test_a_new_run_resumes_from_every_stored_position": ("kafka", "s3"),
    "test_a_reader_reopened_in_the_same_run_loses_nothing": ("kafka",),
    "test_an_odd_number_after_whole_ones_keeps_its_digits_or_fails": ("kafka", "s3"),
    "test_a_zoneless_timestamp_stays_zoneless": ("kafka", "s3"),
}


def pytest_itemcollected(item):
    if type_name := getattr(item.cls, "type_name", None):
        # One process runs all of a type's tests, so that its server starts once.
        item.add_marker(pytest.mark.xdist_group(type_name))
        if type_name in SLOW.get(item.originalname, ()):
            item.add_marker(pytest.mark.thorough)

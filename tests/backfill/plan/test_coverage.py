from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faucet_tui.backfill.plan.anomalies import find_anomalies
from faucet_tui.backfill.plan.coverage import coverage, gaps
from faucet_tui.backfill.plan.planner import Request, make_plan
from faucet_tui.config.loader import require_config
from faucet_tui.core.errors import FaucetError
from faucet_tui.state.ledger import UnitSpanRecord
from tests.support.backfills import jsonl, query, write_config

STATES = ["running", "done", "failed", "partial", "queued"]
BY_DATE = query("at >= '${backfill.start_date}' AND at < '${backfill.end_date}'")


def day(number):
    return datetime(2026, 4, 30, tzinfo=UTC) + timedelta(days=number)


def span(start, end, state="done"):
    return UnitSpanRecord(day(start), day(end), state)


def filled(covered, window="1d", **config):
    request = Request(window=window, fill_gaps=True)
    return make_plan(
        require_config(write_config(**config)), request, covered=[span(1, 8, "queued"), *covered]
    )


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5), st.sampled_from(STATES)), min_size=1))
def test_coverage_and_gaps_agree_with_checking_each_day(drawn):
    spans = [span(start, start + length, state) for start, length, state in drawn]
    stretches, missing = coverage(spans), gaps([(day(0), day(20))], spans)
    for moment in map(day, range(20)):
        here = {each.state for each in spans if each.start <= moment < each.end}
        known = min(each.start for each in spans) <= moment < max(each.end for each in spans)
        expected = next((state for state in STATES[:4] if state in here), "missing")
        assert [each.state for each in stretches if each.start <= moment < each.end] == [expected] * known
        assert any(start <= moment < end for start, end in missing) == ("done" not in here)


def test_gaps_are_split_at_the_windows_boundaries_and_no_wider():
    plan = filled([span(1, 2.5), span(2.5, 3, "failed"), span(4, 7), span(7, 8, "partial")])
    assert list(plan.periods) == [(day(2.5), day(3)), (day(3), day(4)), (day(7), day(8))]


@pytest.mark.parametrize(
    "config",
    [{"source": BY_DATE}, {"source": jsonl("${now.date}.jsonl")}, {"sink": jsonl("${now.date}.jsonl")}],
)
def test_part_of_a_day_that_dates_cannot_name_is_widened(config):
    plan = filled([span(1, 5), span(5, 5.5), span(6, 8)], **config)
    assert list(plan.periods) == [(day(5), day(6))]
    assert "widened to 1 whole window" in plan.warnings[-1]


def test_dates_can_name_whole_days_of_a_longer_window():
    assert list(filled([span(1, 5), span(6, 8)], "1w", source=BY_DATE).periods) == [(day(5), day(6))]


@pytest.mark.parametrize(
    ("covered", "config", "words"),
    [
        (
            [span(1, 5.5)],
            {"source": BY_DATE, "sink": jsonl("o.jsonl", append=True)},
            "rest would be repeated",
        ),
        ([span(1, 7)], {"sink": jsonl("all.jsonl"), "window": None}, None),
        ([span(1, 7), span(8, 9)], {"sink": jsonl("${now.month}.jsonl")}, "would both replace"),
        ([span(1, 5.5)], {"source": BY_DATE, "sink": jsonl("${backfill.unit}.jsonl")}, "would repeat rows"),
        (
            [span(1, 4), span(5, 6, "partial")],
            {"sink": jsonl("${backfill.unit}.jsonl"), "window": "1w"},
            "would repeat",
        ),
    ],
)
def test_a_gap_never_costs_or_repeats_what_was_written(covered, config, words):
    if words is None:
        assert list(filled(covered, **config).periods) == [(day(1), day(8))]
        return
    with pytest.raises(FaucetError, match=words):
        filled(covered, **config)


def test_a_gap_does_not_replace_a_file_that_holds_days_outside_its_range():
    loaded = require_config(write_config(sink=jsonl("${now.month}.jsonl")))
    with pytest.raises(FaucetError, match="would replace the output that holds 2026-05-01 to 2026-05-05"):
        make_plan(loaded, Request("2026-05-05", "2026-05-06", fill_gaps=True), covered=[span(1, 5)])


def test_empty_and_thin_windows_are_anomalous_but_short_and_unfinished_ones_are_not():
    rows = [4300, 4280, 0, 12, None, 4310, 4400, 170]
    assert find_anomalies(rows, [24] * 7 + [1]) == {
        2: "no rows",
        3: "12 rows; its neighbours have about 4,300",
    }
    assert find_anomalies([9, 1, 9, 9], [1] * 4) == {}

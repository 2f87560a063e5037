import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import riskset as rs
from riskset.cohort import Cohort, FollowUpRules
from riskset.study.description.baseline import BaselineTable, _Means
from riskset.study.description.cohort import CohortSummary, _attrition
from riskset.study.description.curves import CodedIncidence
from riskset.study.hazards.exposure import GroupComparison
from riskset.study.sharing.curves import TimeAxis, shared_at_risk
from riskset.study.sharing.disclosure import Disclosure

RULE = Disclosure(5)
COUNT = st.integers(0, 12)


def assert_safe(true, shown):
    """Nothing small is shown, and what is hidden cannot be had from the total."""
    hidden = [count for count, seen in zip(true, shown, strict=True) if seen is None]
    assert all(seen in (None, count) for count, seen in zip(true, shown, strict=True))
    assert not RULE.is_small(*(seen for seen in shown if seen is not None))
    if hidden and sum(true) >= 5:
        assert len(hidden) > 1
        assert sum(hidden) >= 5


def test_a_small_part_takes_the_next_smallest_with_it():
    assert RULE.parts([15, 1, 8, 0]) == [15, None, None, 0]
    assert RULE.parts([6, 1, 80], spare=0) == [6, None, None]
    assert RULE.parts([2, 2, 9, 30]) == [None, None, None, 30]
    assert RULE.count(98, of=100) is None
    assert Disclosure(1).parts([1, 2]) == [1, 2]


@settings(max_examples=200)
@given(st.lists(COUNT, min_size=1, max_size=6))
def test_parts_cannot_be_recovered(counts):
    assert_safe(counts, RULE.parts(counts))


@settings(max_examples=200)
@given(st.lists(st.tuples(COUNT, COUNT, COUNT), min_size=2, max_size=4))
def test_no_cell_of_a_table_is_the_only_hidden_one_in_its_line(counts):
    shown = np.array(RULE.table(counts), dtype=float)
    hidden = np.isnan(shown)
    assert not RULE.is_small(*shown[~hidden])
    assert 1 not in (*hidden.sum(axis=0), *hidden.sum(axis=1))


@settings(max_examples=200)
@given(st.lists(COUNT, min_size=1, max_size=5), COUNT)
def test_no_two_running_totals_of_the_attrition_differ_by_a_small_count(removed, final):
    remaining = final + sum(removed) - np.cumsum([0, *removed])
    table = pl.DataFrame({"step": "s", "excluded": [0, *removed], "remaining": remaining})
    rows = _attrition(table, RULE)
    totals = [row["remaining"] for row in rows if row["remaining"] is not None]
    assert rows[-1]["remaining"] == RULE.count(final)  # The headline shows it in any case.
    assert not RULE.is_small(*totals, *-np.diff(totals))
    if rows[0]["remaining"] is not None:
        shown = [*(row["excluded"] for row in rows[1:]), rows[-1]["remaining"]]
        assert_safe([*removed, final], shown)


@given(st.integers(0, 10**6), st.integers(5, 60))
def test_every_step_of_a_grid_has_no_events_or_enough(seed, size):
    groups = np.random.default_rng(seed).uniform(0, 110, (2, size))
    grid = RULE.grid([np.arange(0, 101, 25.0), np.arange(0, 101, 1.0)], groups)
    for times in groups:
        assert not RULE.is_small(*np.histogram(times, [-1, *grid, 200])[0])


def test_a_grid_prefers_round_times():
    events = np.arange(1, 101, 2.0)
    grid = RULE.grid([np.array([0, 25, 50, 75.0]), np.arange(100.0)], [events])
    assert {0, 25, 50, 75} < set(grid)


@pytest.mark.parametrize("counts", [(100, 20, 500, 2), (100, 2, 30, 500), (3, 20, 30, 40)])
def test_the_rates_do_not_show_a_count_that_the_endings_hide(counts):
    reasons = np.repeat(["outcome", "death", "data cut", "stop code"], counts)
    table = pl.DataFrame({"event": np.repeat([1, 2, 0, 0], counts), "reason": reasons})
    table = table.with_columns(entry=0, time=pl.int_range(pl.len()) + 1)
    causes = {1: "outcome", 2: "death"}
    attrition = pl.DataFrame({"step": ["all"], "excluded": 0, "remaining": len(table)})
    cohort = Cohort(table, attrition, None, causes, FollowUpRules(), None)
    endings = CohortSummary(cohort, {}, {}, "").shareable(RULE)["endings"]
    shown = {row["reason"]: row["patients"] for row in endings}
    shown |= CodedIncidence(cohort.outcome, causes).shareable(RULE)["rates"][:, :2].rows()
    assert_safe(counts, list(shown.values()))


def test_numbers_at_risk_do_not_reveal_the_few_who_left_for_another_reason():
    y = rs.outcome([5] * 22 + [15] * 10 + [30] * 50, [1] * 20 + [2] * 12 + [0] * 50)
    assert shared_at_risk("", y, TimeAxis("days", 1, 10, 20), RULE)["counts"] == [82, None, 50]


def test_no_rate_gives_away_the_time_at_risk_of_a_few_patients():
    y = rs.outcome(np.arange(1, 62), [0] + [0, 1] * 30)
    group = pl.Series(["rare"] + ["a"] * 20 + ["b"] * 40, dtype=pl.Enum(["a", "b", "rare"]))
    groups = GroupComparison("", y, group, [], {}, {}).shareable(RULE)["groups"]
    assert [group["rate"] is None for group in groups] == [True, False, True]
    assert CodedIncidence(y[:1], {1: "outcome"}).shareable(RULE)["rates"].is_empty()


def test_a_hidden_group_leaves_the_means_of_the_whole_cohort():
    ages = _Means("age", [np.arange(20.0), np.array([20.0])])
    (row,) = BaselineTable({"a": 20, "b": 1}, [ages]).shareable(RULE)["rows"]
    assert [cell["mean"] for cell in row["cells"]] == [10]
    assert row["smd"] is None


def test_means_do_not_tell_how_few_values_are_missing():
    one, other = np.random.default_rng(0).normal(60, 10, (2, 400))
    one[:2] = np.nan

    def implied_missing(disclosure):
        (row,) = _Means("x", [one, other]).rows(disclosure)
        first, second, both = (cell["mean"] for cell in row["cells"])
        return 400 - 400 * (second - both) / (both - first)

    assert implied_missing(Disclosure(1)) == pytest.approx(2)
    assert abs(implied_missing(RULE) - 2) > 1

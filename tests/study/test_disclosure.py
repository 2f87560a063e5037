import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from riskset.study.disclosure import Disclosure
from riskset.study.summary import _attrition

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
    assert not RULE.is_small(*totals, *-np.diff(totals))
    assert_safe([*removed, final], [*(row["excluded"] for row in rows[1:]), rows[-1]["remaining"]])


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

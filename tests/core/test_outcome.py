import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import riskset as rs
from riskset.core.outcome import as_outcome, check_intervals, resolve_cause


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series, pa.array])
def test_any_kind_of_column_gives_the_same_outcome(column):
    y = rs.outcome(column([3, 0, 2]), column([True, False, True]))
    assert y.tolist() == [(3.0, 1), (0.0, 0), (2.0, 1)]


@pytest.mark.parametrize(
    ("time", "fault"),
    [(-1.0, "negative"), (np.inf, "infinite"), (np.nan, "missing"), (None, "missing")],
)
def test_an_impossible_time_is_refused_with_its_position(time, fault):
    with pytest.raises(rs.InputError, match=rf"time is {fault}.* 1 row \(position 1\)"):
        rs.outcome([1.0, time], [1, 0])
    with pytest.raises(rs.InputError, match=rf"entry is {fault}.* 1 row \(position 1\)"):
        rs.outcome([1, 2], [1, 0], [0.5, time])


@pytest.mark.parametrize("last", [60, 3000])
def test_time_and_event_in_the_wrong_order_are_noticed(last):
    with pytest.raises(rs.InputError, match="swapped"):
        rs.outcome([True, False, True], [0, 12, last])


def test_events_coded_one_and_two_need_a_mapping():
    with pytest.raises(rs.InputError, match="unclear which means censored"):
        rs.outcome([1, 2], [1, 2])
    assert rs.outcome([1, 2], [1, 2], codes={1: 0, 2: 1})["event"].tolist() == [0, 1]


def test_events_as_text_need_a_complete_mapping():
    with pytest.raises(rs.InputError, match=r"text \('alive', 'dead'\)"):
        rs.outcome([1, 2], ["dead", "alive"])
    with pytest.raises(rs.InputError, match="'alive', which codes= does not explain"):
        rs.outcome([1, 2], ["dead", "alive"], codes={"dead": 1})
    with pytest.raises(rs.InputError, match="codes must map"):
        rs.outcome([1, 2], ["dead", "alive"], codes=["alive", "dead"])
    y = rs.outcome([1, 2], ["dead", "alive"], codes={"dead": 1, "alive": 0})
    assert y["event"].tolist() == [1, 0]


@pytest.mark.parametrize("event", [0.5, -1, 1000])
def test_an_event_code_is_a_small_whole_number(event):
    with pytest.raises(rs.InputError, match="0 for censored or a cause"):
        rs.outcome([1, 2], [0, event])


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_times_equal_up_to_rounding_are_merged_in_any_unit(unit):
    y = rs.outcome(np.array([0.1 + 0.2, 0.3, 0.300001, 1.25]) * unit, [1, 1, 1, 1])
    assert y["time"][0] == y["time"][1] < y["time"][2]


def test_close_times_do_not_chain_into_one():
    years = 2020.5 + np.arange(10_000) * 2e-5
    assert np.abs(rs.outcome(years, np.ones(10_000))["time"] - years).max() < 1e-4


def test_entry_must_precede_exit_even_after_merging():
    with pytest.raises(rs.InputError, match=r"entry is not before time in 2 rows \(positions 0, 2"):
        rs.outcome([0.1 + 0.2, 2, 3], [1, 1, 0], entry=[0.3, 1, 4])


def test_overlapping_intervals_are_located():
    y = rs.outcome([5, 9, 6], [0, 1, 1], entry=[0, 4, 0])
    check_intervals(y, np.array([0, 1, 2]))
    with pytest.raises(rs.InputError, match=r"overlap in 1 row \(position 1\)"):
        check_intervals(y, np.array([0, 0, 1]))


def test_scikit_survival_arrays_are_accepted():
    y = np.array([(True, 4.0), (False, 2.0)], dtype=[("Status", "?"), ("Days", "f8")])
    assert as_outcome(y).tolist() == [(4.0, 1), (2.0, 0)]
    with pytest.raises(rs.InputError, match=r"riskset\.outcome"):
        as_outcome(np.ones((3, 2)))


def test_several_causes_need_the_one_of_interest():
    y = rs.outcome([1, 2, 3], [0, 1, 2])
    assert resolve_cause(y, 2) == 2
    with pytest.raises(rs.InputError, match="several causes"):
        resolve_cause(y, None)

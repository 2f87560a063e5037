"""State probabilities against R, a numerical jackknife, and the curves that they generalise."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import riskset as rs
from tests.curves.paths import STATES, paths, stays

# survival 3.8.12 on paths(400), sorted by arm:
# survfit(Surv(entry, time, to) ~ 1 or arm, d, id = patient_id, istate = from)
R = {
    "whole": (
        {},
        [1, 5, 15],
        [
            [0.53909465021, 0.31275720165, 0.1234567901, 0.02469135802],
            [0.30904317761, 0.28527370531, 0.2263887448, 0.17929437231],
            [0.08149249057, 0.08656799496, 0.2007409795, 0.63119853497],
        ],
        [
            [0.03197681827, 0.02974100372, 0.02110284547, 0.009954979907],
            [0.02824525397, 0.02669886786, 0.02523110244, 0.023127947913],
            [0.01510955606, 0.01741370846, 0.02484190013, 0.028986406869],
        ],
    ),
    "by arm": (
        {"by": "arm"},
        5,
        [
            [0.2410490458, 0.2979975072, 0.2739102492, 0.1870431979],
            [0.3720961584, 0.2735882659, 0.1856147055, 0.1687008702],
        ],
        [
            [0.03885431828, 0.04025293648, 0.03975318629, 0.03442986997],
            [0.03996811476, 0.03564148383, 0.03157403218, 0.03071019631],
        ],
    ),
    "start.time = 3.5, p0 = c(0, 1, 0, 0)": (
        {"start": 3.5, "state": "moderate"},
        10,
        [0.1462002795, 0.2522012818, 0.2532716604, 0.3483267783],
        [0.02469677128, 0.0335930658, 0.03086329891, 0.03536164426],
    ),
}


@pytest.mark.parametrize("case", R)
def test_matches_r_with_ties_late_entry_and_several_starting_states(case):
    options, times, estimate, se = R[case]
    found = rs.state_probabilities(paths(400), **options).at(times)
    assert found["state"].head(4).to_list() == STATES
    assert_allclose(found["estimate"], np.ravel(estimate), atol=1e-9)
    assert_allclose(found["se"], np.ravel(se), atol=1e-9)


def test_a_small_case_by_hand():
    rows = stays(
        (1, "well", "ill", 0, 1), (1, "ill", "dead", 1, 3), (2, "well", "dead", 0, 2),
        (3, "well", None, 0, 2), (4, "well", "ill", 0, 3), (4, "ill", None, 3, 4),
    )  # fmt: skip
    curves = rs.state_probabilities(rows)
    assert curves.states == ("ill", "well", "dead")
    expected = [[0, 1, 0], [1 / 4, 3 / 4, 0], [1 / 4, 1 / 2, 1 / 4], [1 / 2, 0, 1 / 2]]
    assert_allclose(curves.at([0, 1, 2, 3])["estimate"], np.ravel(expected))
    assert_allclose(curves.at(1)["se"], [np.sqrt(3 / 64)] * 2 + [0])
    assert curves.table.filter(time=3)["at_risk"].to_list() == [1, 1, 0]
    assert curves.summary()["transitions"].to_list() == [1, 2, 1]


def weighted_product(rows, weights):
    source = rows["from"].to_physical().to_numpy()
    target = rows["to"].fill_null(rows["from"]).to_physical().to_numpy()
    entry, time, weight = rows["entry"].to_numpy(), rows["time"].to_numpy(), weights[rows[:, 0]]
    p = np.zeros(4, complex)
    np.add.at(p, source[entry == 0], weight[entry == 0])
    found = [p / p.sum()]
    for t in np.unique(time):
        moves, now = np.zeros((4, 4), complex), (entry < t) & (t <= time)
        np.add.at(moves, (source[now], np.where(time == t, target, source)[now]), weight[now])
        moves += np.diag(moves.sum(axis=1) == 0)
        found.append(found[-1] @ (moves / moves.sum(axis=1, keepdims=True)))
    return np.ravel(found[1:])


@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
@pytest.mark.parametrize("seed", range(4))
def test_errors_are_the_derivative_of_the_plain_product_in_each_patients_weight(seed):
    # So few patients that states empty, and rows removed so that some are unobserved for a time.
    rows = paths(25, seed, whole=seed % 2).sample(fraction=0.9, shuffle=True, seed=seed)
    table = rs.state_probabilities(rows, start=0).table
    slopes = [weighted_product(rows, 1 + 1e-20j * unit).imag * 1e20 for unit in np.eye(25)]
    assert_allclose(table["estimate"], weighted_product(rows, np.ones(25)).real, atol=1e-12)
    assert_allclose(table["se"], np.linalg.norm(slopes, axis=0), atol=1e-7)  # A root of rounding.


def test_one_starting_state_and_no_onward_move_is_cumulative_incidence():
    rows = paths(500, mixed=False).unique("patient_id", keep="first", maintain_order=True)
    y = rs.outcome(rows["time"], rows["to"].to_physical().fill_null(0), rows["entry"])
    found = rs.state_probabilities(rows).at([2, 9]).filter(state="severe").drop("state")
    assert_allclose(found, rs.cumulative_incidence(y, 2).at([2, 9]), atol=1e-12)


def test_cutting_stays_or_using_pandas_changes_nothing():
    rows = paths(200)
    long = rows.filter(pl.col("time") - pl.col("entry") > 1)
    cut = pl.concat(
        [
            rows.filter(pl.col("time") - pl.col("entry") <= 1),
            long.with_columns(to=pl.lit(None, rows["to"].dtype), time=pl.col("entry") + 1),
            long.with_columns(entry=pl.col("entry") + 1),
        ]
    )
    whole, parts = (rs.state_probabilities(d).at([3, 12]) for d in (rows, cut.to_pandas()))
    assert_allclose(whole.drop("state"), parts.drop("state"), atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, "a", "b", 0, 3), (1, "b", None, 2, 5)], "overlap"),
        ([(1, "a", "b", 0, 3), (1, "a", None, 3, 5)], "last stay ended"),
        ([(1, "a", "a", 0, 3)], "are the same"),
        ([(1, "a", "b", 3, 3)], "entry is not before time"),
        ([(1, "a", "b", 0, 3), (2, None, "b", 0, 3)], "from is missing"),
        ([(1, "a", "b", 0, 3), (2, "a", "censor", 0, 3)], "to is 'censor' in 1 row"),
        ([(1, 1, 2, 0, 3), (2, 1, 0, 0, 3)], "to is '0' in 1 row"),
        ([(k, str(k), None, 0, 3) for k in range(30)], "more than 20 states"),
    ],
)
def test_impossible_rows_are_refused(rows, message):
    with pytest.raises(rs.InputError, match=message):
        rs.state_probabilities(stays(*rows))


def test_numbered_states_survive_the_floats_that_pandas_makes_of_gaps():
    numbered = paths(100).with_columns(pl.col("from", "to").to_physical()).to_pandas()
    assert numbered["to"].dtype == float
    curves = rs.state_probabilities(numbered)
    assert curves.states == ("0", "1", "2", "3")
    assert curves.at(5).drop("state").equals(rs.state_probabilities(paths(100)).at(5).drop("state"))


def test_times_outside_follow_up_are_refused_or_missing():
    curves = rs.state_probabilities(paths(100), start=2)
    for time in 1, 99:
        with pytest.raises(rs.InputError, match="runs from 2 to"):
            curves.at(time)
    assert curves.at([1, 3, 99], beyond="missing")["estimate"].null_count() == 8


def test_an_early_transition_among_a_few_late_entrants_warns():
    rows = stays((0, "a", "b", 0, 1), *((k, "a", None, 2, 5) for k in range(1, 30)))
    with pytest.warns(rs.RisksetWarning, match="only 1 patient in 'a'"):
        rs.state_probabilities(rows)
    assert rs.state_probabilities(rows, start=1).at(4)["estimate"].to_list() == [1, 0]


def test_plots_stack_one_group_or_compare_one_state():
    curves = rs.state_probabilities(paths(100), by="arm")
    assert len(curves.plot(Figure().add_subplot(), group="a").collections) == 4
    lines = curves.plot(Figure().add_subplot(), state="dead").lines
    assert [line.get_label() for line in lines] == ["a", "b"]
    with pytest.raises(rs.InputError, match="which group="):
        curves.plot()

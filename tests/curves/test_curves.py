import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import riskset as rs
from tests.curves.classic import awkward, fixed_table, numeric_se

D = fixed_table()
SIX = rs.outcome([9, 1, 6, 1, 8, 6], [1, 1, 1, 0, 0, 1])


def values(curve, times):
    table = curve.at(times)
    return [*table["estimate"], *table["se"]]


def test_by_hand_with_a_censoring_tied_to_an_event():
    table = rs.kaplan_meier(SIX).table
    assert table["at_risk"].to_list() == [6, 4, 2, 1]
    assert table["events"].to_list() == [1, 2, 0, 1]
    assert table["estimate"].to_list() == pytest.approx([5 / 6, 5 / 12, 5 / 12, 0])
    assert table["se"][1] == pytest.approx(5 / 12 * np.sqrt(1 / 30 + 2 / 8))
    assert table.row(-1)[-3:] == (None, None, None)
    assert values(rs.nelson_aalen(SIX), 7) == pytest.approx([2 / 3, np.sqrt(1 / 36 + 2 / 16)])
    assert rs.kaplan_meier(SIX).restricted_mean(7)["estimate"][0] == pytest.approx(1 + 55 / 12)
    assert rs.kaplan_meier(SIX).at_risk([0, 6, 20]).rows() == [
        (0, 6, 0, 0, 0),
        (6, 4, 3, 0, 1),
        (20, 0, 4, 0, 2),
    ]


def test_late_entry_and_weights_match_r():
    y, free = rs.outcome(D.time, D.event, D.entry), rs.outcome(D.time, D.event > 0, D.entry)
    cases = [
        # survfit(Surv(entry, time, event > 0) ~ 1, d, weights = w, id = i, robust = TRUE)
        (rs.kaplan_meier(y, None, D.w), [0.9131040199, 0.482563483, 0.02694342858, 0.04847684129]),
        (rs.nelson_aalen(free, None, D.w), [0.089848174, 0.710628532, 0.028793758, 0.095213326]),
        # survfit(Surv(entry, time, event > 0) ~ 1, d), then with start.time = 4.5
        (rs.nelson_aalen(free), [0.08272592345, 0.6989963577, 0.02616227654, 0.09216386325]),
        (rs.kaplan_meier(y, start=4.5), [0.9919354839, 0.5262296573, 0.008031932, 0.048145355]),
        # survfit(Surv(entry, time, factor(event)) ~ 1, d, id = i), then with weights = w
        (rs.cumulative_incidence(y), [0.03969706346, 0.263434604, 0.01738733702, 0.04033308007]),
        (rs.cumulative_incidence(y, weights=D.w), [0.04411029, 0.28447273, 0.02023483, 0.04416433]),
    ]
    for curve, answer in cases:
        assert values(curve, [5, 20]) == pytest.approx(answer, abs=1e-8)


def test_time_lost_to_a_cause_matches_r():
    # summary(survfit(Surv(time, factor(event)) ~ 1, d), rmean = 20)$table
    lost = rs.cumulative_incidence(rs.outcome(D.time, D.event)).restricted_mean(20)
    assert lost.row(0)[1:3] == pytest.approx((1.9891594923, 0.37354535399))


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("estimator", [rs.kaplan_meier, rs.cumulative_incidence])
def test_weighted_errors_are_the_jackknife(estimator, late):
    y, _, weights = awkward(1, n=40, causes=2, late=late)

    def both(weights, column="estimate"):
        curve = estimator(y, weights=weights)
        return np.array([*curve.at([2, 9])[column], *curve.restricted_mean(8.5)[column]])

    assert both(weights, "se") == pytest.approx(numeric_se(both, weights), rel=1e-6)
    assert both(1000 * weights, "se") == pytest.approx(both(weights, "se"))


@pytest.mark.parametrize("seed", range(6))
def test_survival_and_all_incidences_sum_to_one(seed):
    y, _, weights = awkward(seed, causes=3, late=seed % 2)
    curves = [rs.cumulative_incidence(y, cause, weights=weights).table for cause in (1, 2, 3)]
    for table in curves:
        assert table["estimate"].is_sorted()
        assert (table["lower"] <= table["estimate"]).all()
        assert (table["estimate"] <= table["upper"]).all()
    total = sum(table["estimate"] for table in curves)
    assert np.allclose(total + rs.kaplan_meier(y, weights=weights).table["estimate"], 1)


def test_incidence_is_not_one_minus_kaplan_meier():
    y = rs.outcome([1, 1, 2, 3], [2, 1, 2, 1], codes={1: 1, 2: 2})
    assert rs.cumulative_incidence(y).at(3)["estimate"][0] == pytest.approx(0.5)
    assert "free of every cause" in repr(rs.kaplan_meier(y))
    with pytest.raises(rs.InputError, match="several causes"):
        rs.nelson_aalen(y)


def test_cutting_follow_up_into_intervals_changes_nothing():
    long = D.time > 10
    cut = rs.outcome(
        [*np.minimum(D.time, 10), *D.time[long]],
        [*(D.event * ~long), *D.event[long]],
        [*np.zeros(150), *np.full(long.sum(), 10)],
    )
    whole, times = rs.kaplan_meier(rs.outcome(D.time, D.event)), [0, 10, 11, 25]
    assert values(rs.kaplan_meier(cut), times) == pytest.approx(values(whole, times))
    assert rs.kaplan_meier(cut).at_risk(times)["at_risk"].equals(whole.at_risk(times)["at_risk"])


def test_a_late_entrant_is_not_at_risk_at_entry():
    curve = rs.kaplan_meier(rs.outcome([2, 3, 4], [1, 1, 0], [0, 0, 2]))
    assert curve.at_risk([2, 2.5])["at_risk"].to_list() == [2, 2]
    assert curve.at([2, 3])["estimate"].to_list() == [0.5, 0.25]


def test_a_tiny_early_risk_set_warns_and_start_avoids_it():
    y = rs.outcome([1, 5, 6, 7], [1, 1, 0, 0], [0, 2, 2, 2])
    for estimator in rs.kaplan_meier, rs.nelson_aalen, rs.cumulative_incidence:
        with pytest.warns(rs.RisksetWarning, match="only 1 row at risk.*start=1"):
            estimator(y)
    curve = rs.kaplan_meier(y, start=2)
    assert curve.at(5)["estimate"][0] == pytest.approx(2 / 3)
    assert curve.restricted_mean(6)["estimate"][0] == pytest.approx(3 + 2 / 3)


def test_time_zero_and_times_equal_up_to_rounding():
    curve = rs.kaplan_meier(rs.outcome([0, 0.1 + 0.2, 0.3, 0.8], [1, 1, 0, 1]))
    assert curve.table["at_risk"].to_list() == [4, 3, 1]
    assert curve.at([0, 0.3, 0.1 + 0.7])["estimate"].to_list() == pytest.approx([0.75, 0.5, 0])
    assert rs.kaplan_meier(rs.outcome([0.8, 2], [1, 0]), start=0.1 + 0.7).at(1)["estimate"][0] == 1


def test_no_events():
    y = rs.outcome([1, 2, 3], [0, 0, 0])
    assert rs.kaplan_meier(y).at(3).row(0) == (3, 1, 0, 1, 1)
    assert rs.cumulative_incidence(y).at(3).row(0) == (3, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("estimator", "mean"), [(rs.kaplan_meier, 2.6), (rs.cumulative_incidence, 0.4)]
)
def test_a_median_that_is_never_reached_says_so_and_offers_the_restricted_mean(estimator, mean):
    curve = estimator(rs.outcome([1, 3, 3, 4, 5], [1, 0, 0, 0, 0]))
    assert curve.median()["estimate"][0] is None
    assert "not reached" in repr(curve).splitlines()[-1]
    assert ".restricted_mean(horizon)" in repr(curve)
    assert curve.restricted_mean(3)["estimate"][0] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("estimator", "origin"),
    [(rs.kaplan_meier, 1), (rs.nelson_aalen, 0), (rs.cumulative_incidence, 0)],
)
def test_a_curve_starts_at_its_origin_and_is_never_extended(estimator, origin):
    curve = estimator(rs.outcome([2, 4, 3, 9], [1, 0, 1, 0]), by=["a", "a", "b", "b"])
    for ask in curve.at, getattr(curve, "restricted_mean", curve.at):
        with pytest.raises(rs.InputError, match="group 'a' ends at 4"):
            ask(5)
    table = curve.at([5, 1], beyond="missing")
    assert table.columns == ["group", "time", "estimate", "se", "lower", "upper"]
    assert table["estimate"].to_list() == [None, origin, 0.5, origin]


def test_quantiles_take_the_middle_of_a_flat_stretch():
    y = rs.outcome([1, 2, 4, 8], [1, 1, 1, 1])
    for curve in rs.kaplan_meier(y), rs.cumulative_incidence(y):
        assert curve.quantile([0.25, 0.5, 0.6])["estimate"].to_list() == [1.5, 3, 4]


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pd.Categorical, pl.Series])
def test_each_group_gets_its_own_curve(column):
    y, by = rs.outcome(D.time, D.event), np.array(["x", "y", "z"])[D.g]
    found = rs.cumulative_incidence(y, 2, column(by.tolist()), D.w).table.filter(group="y")
    alone = rs.cumulative_incidence(y[D.g == 1], 2, weights=D.w[D.g == 1]).table
    assert found.drop("group").equals(alone)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.kaplan_meier(SIX, interval="loglog"), "Did you mean 'log-log'"),
        (lambda: rs.nelson_aalen(SIX, interval="log-log"), "interval cannot be"),
        (lambda: rs.kaplan_meier(SIX, level=95), "between 0 and 1"),
        (lambda: rs.kaplan_meier(SIX, start=9), "No row is at risk after start=9"),
        (lambda: rs.kaplan_meier(SIX, [1, 1, 1, 2, 2, None]), "by is missing in 1 row"),
        (lambda: rs.cumulative_incidence(SIX, ["a", "b"] * 3), "as by="),
        (lambda: rs.kaplan_meier(SIX).quantile(50), "between 0 and 1"),
        (lambda: rs.cumulative_incidence(SIX, weights=[1] * 6, variance="aalen"), "weights"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()


def test_plot_ends_with_follow_up_and_keeps_labels_as_text():
    ax = rs.kaplan_meier(SIX, by=["$x_$", "_y"] * 3).plot()
    ax.figure.canvas.draw()
    assert [line.get_xdata()[-1] for line in ax.lines] == [9, 6]
    assert [band.get_paths()[0].vertices[:, 0].max() for band in ax.collections] == [9, 6]
    assert len(ax.get_legend().get_texts()) == 2
    plt.close(ax.figure)


def test_a_large_curve_is_drawn_from_few_steps_without_a_visible_change():
    time = np.random.default_rng(0).exponential(size=50_000)
    curve = rs.kaplan_meier(rs.outcome(time, time < 3))
    x, drawn = curve.plot(Figure().add_subplot()).lines[0].get_data()
    assert len(x) < 12_000
    table = curve.table
    shown = drawn[np.searchsorted(x, table["time"], "right") - 1]
    assert np.abs(shown - table["estimate"].to_numpy()).max() <= 1 / 4000


def test_a_curve_is_certain_until_its_first_event_despite_late_entry():
    rng = np.random.default_rng(0)
    entry = np.r_[np.zeros(50), rng.uniform(0, 20, 250)]
    time = entry + rng.uniform(0.1, 10, 300)
    y = rs.outcome(time, np.where(time > 10, 1, np.arange(300) % 2 * 2), entry)
    early = rs.cumulative_incidence(y).at(np.linspace(0, 10, 50))
    assert set(early.drop("time").rows()) == {(0, 0, 0, 0)}

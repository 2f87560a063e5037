import inspect
from functools import partial

import numpy as np
import pytest

import riskset as rs
from benchmarks.accuracy.metrics import HORIZON, cohort, measures
from riskset.metrics import Horizon
from tests.curves.classic import awkward, fixed_table, numeric_se

D = fixed_table()
Y = rs.outcome(D.time, D.event)
AT_HORIZON = [
    rs.brier_score,
    rs.time_dependent_auc,
    rs.uno_concordance,
    rs.calibration,
    rs.decision_curve,
]


def test_match_scikit_survival():
    # Version 0.28, with y as training and test data, on times without ties.
    y, times = rs.outcome(D.untied, D.event > 0), [5, 12, 20]
    risks = np.outer(D.risk, [0.3, 0.6, 1])
    # concordance_index_ipcw(y, y, risk, 20)
    assert rs.uno_concordance(y, D.risk, 20).estimate == pytest.approx(0.7442093170562644)
    # cumulative_dynamic_auc(y, y, risk, times)
    auc = rs.time_dependent_auc(y, D.risk, times).estimate
    assert auc == pytest.approx([0.7942217149320727, 0.8053621282390856, 0.8474834861564638])
    # brier_score(y, y, 1 - risks, times), and integrated_brier_score likewise
    brier = rs.brier_score(y, risks, times).estimate
    assert brier == pytest.approx([0.06067581871340342, 0.14722196331274304, 0.18433771074442398])
    assert rs.integrated_brier_score(y, risks, times).estimate == pytest.approx(0.1369253955546787)


def test_match_r_with_ties_weights_and_competing_events():
    # concordance(Surv(time, event > 0) ~ risk, d, weights = w, reverse = TRUE, timewt = "n/G2",
    #             ymax = 20)
    uno = rs.uno_concordance(rs.outcome(D.time, D.event > 0), D.risk, 20, weights=D.w)
    assert [uno.estimate, uno.se, uno.concordant, uno.tied_time] == pytest.approx(
        [0.7359467211, 0.02992733386, 6064.118902, 134.789729]
    )
    # concordance(Surv(ifelse(event == 2, 99, time), event == 1) ~ risk, d, reverse = TRUE)
    harrell = rs.concordance(Y, D.risk, cause=1)
    assert [harrell.estimate, harrell.se] == pytest.approx([0.5780471964, 0.04071748335])
    # m <- rttright(Surv(time, factor(event)) ~ 1, d, times = 15.5)
    # weighted.mean(((d$event == 1 & d$time <= 15.5) - d$risk)^2, m)
    assert rs.brier_score(Y, D.risk, 15.5, cause=1).estimate == pytest.approx(0.2075847537)


def test_by_hand():
    # The row censored at 2 passes its fifth to the three that outlast it.
    y, risk = rs.outcome([1, 2, 3, 5, 6], [1, 0, 2, 0, 1]), [0.5, 0.9, 0.6, 0.5, 0.1]
    brier = rs.brier_score(y, risk, 4, cause=1)
    assert brier.estimate == pytest.approx(0.25 / 5 + (0.36 + 0.25 + 0.01) * 4 / 15)
    assert brier.table["reference"][0] == pytest.approx(0.2 * 0.8)
    assert rs.time_dependent_auc(y, risk, 4, cause=1).estimate == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(4))
def test_masses_reproduce_aalen_johansen(seed):
    y, _, weights = awkward(seed, causes=2, late=seed % 2)
    known = Horizon(y, 2, 6)
    masses = known.masses(weights)
    assert masses.sum() == pytest.approx(1)
    incidence = rs.cumulative_incidence(y, 2, weights=weights).at(6)
    assert masses @ known.is_case == pytest.approx(incidence["estimate"][0])
    influence = known.influence(masses * known.is_case, weights)
    assert np.linalg.norm(influence) == pytest.approx(incidence["se"][0])


@pytest.mark.parametrize("censoring_by", [None, np.arange(60) % 2])
@pytest.mark.parametrize("late", [False, True])
def test_errors_allow_for_estimated_censoring(late, censoring_by):
    y, risk, weights = awkward(3, causes=2, late=late)

    def all_three(weights, name="estimate"):
        options = {"cause": 1, "weights": weights, "censoring_by": censoring_by}
        found = [
            rs.brier_score(y, risk, 6, **options),
            rs.time_dependent_auc(y, risk, 6, **options),
            rs.integrated_brier_score(y, np.outer(risk, [0.5, 1]), [3, 6.5], **options),
        ]
        return np.array([getattr(score, name) for score in found])

    assert all_three(weights, "se") == pytest.approx(numeric_se(all_three, weights), rel=1e-6)


def test_uno_is_harrell_without_censoring():
    y, score, weights = awkward(0, causes=3)
    y, score, weights = (values[y["event"] > 0] for values in (y, score, weights))
    uno, harrell = (
        f(y, score, cause=1, weights=weights) for f in (rs.uno_concordance, rs.concordance)
    )
    assert (uno.estimate, uno.se, uno.pairs) == pytest.approx(
        (harrell.estimate, harrell.se, harrell.pairs)
    )


@pytest.mark.parametrize("design", ["independent", "late entry"])
def test_censoring_and_late_entry_do_not_move_the_measures(design):
    truth, found = measures(*cohort(60_000, 0)), measures(*cohort(60_000, 0, design))
    for name, (estimate, lower, upper) in found.items():
        assert abs(estimate - truth[name][0]) < upper - lower < 0.02, name


def test_censoring_by_removes_the_bias_of_uneven_follow_up():
    (y, risk), full = cohort(60_000, 0, "by risk"), cohort(60_000, 0)
    truth = rs.brier_score(*full, HORIZON, cause=1).estimate
    grouped = rs.brier_score(y, risk, HORIZON, cause=1, censoring_by=np.minimum(risk // 0.1, 6))
    assert grouped.estimate == pytest.approx(truth, abs=0.003)
    assert rs.brier_score(y, risk, HORIZON, cause=1).estimate < truth - 0.005


def test_follow_up_may_end_exactly_at_the_horizon():
    cut = rs.outcome(np.minimum(D.time, 15), D.event * (D.time <= 15))
    for metric in rs.brier_score, rs.time_dependent_auc, rs.uno_concordance:
        assert metric(cut, D.risk, 15, cause=1).estimate == pytest.approx(
            metric(Y, D.risk, 15, cause=1).estimate
        )


@pytest.mark.parametrize("last_event", [0, 1])
@pytest.mark.parametrize("metric", AT_HORIZON)
def test_a_horizon_beyond_follow_up_gives_the_usable_range(metric, last_event):
    with pytest.raises(rs.InputError, match="ends at 3: choose a horizon from 0"):
        metric(rs.outcome([1, 2, 3], [1, 0, last_event]), [0.3, 0.2, 0.1], 4)


def test_the_default_horizon_lies_within_follow_up():
    found = rs.uno_concordance(Y, D.risk, cause=1)
    assert found == rs.uno_concordance(Y, D.risk, D.time.max(), cause=1)
    assert np.isfinite([found.estimate, found.se]).all()


def test_new_patients_may_be_followed_for_longer_than_those_in_training():
    def ending_at(end):
        return rs.outcome(np.minimum(D.time, end), D.event * (D.time <= end))

    X = {"risk": D.risk}
    risk = rs.Cox(cause=1).fit(X, ending_at(16)).predict_risk(X, 15)
    for metric in AT_HORIZON:
        long, short = (metric(y, risk, 15, cause=1) for y in (Y, ending_at(15.5)))
        if metric is rs.uno_concordance:
            assert long.estimate == pytest.approx(short.estimate)
        else:
            assert long.table.to_numpy() == pytest.approx(short.table.to_numpy(), nan_ok=True)


@pytest.mark.parametrize("metric", AT_HORIZON)
def test_survival_curves_are_not_taken_for_scores_or_risks(metric):
    survival = 1 - np.outer(D.risk, [0.5, 1])
    with pytest.raises(rs.InputError, match=r"table of curves|one column per time"):
        metric(Y, survival, 9, cause=1)
    if metric in (rs.brier_score, rs.time_dependent_auc):
        for several in metric, rs.integrated_brier_score:
            with pytest.raises(rs.InputError, match="like a survival curve"):
                several(Y, survival, [5, 9], cause=1)


@pytest.mark.parametrize("metric", [*AT_HORIZON, rs.concordance, rs.integrated_brier_score])
def test_every_option_of_a_metric_is_used_and_any_other_is_rejected(metric):
    arguments = {
        rs.concordance: [D.risk],
        rs.integrated_brier_score: [np.outer(D.risk, [0.5, 1]), [9, 15]],
    }
    call = partial(metric, Y, *arguments.get(metric, [D.risk, 15]), cause=1)
    options = {"cause": 2, "weights": D.w, "strata": D.s, "groups": D.g, "censoring_by": D.s}
    options |= {"level": 0.5, "n_groups": 2, "thresholds": [0.3]}
    accepted = inspect.getfullargspec(metric).kwonlyargs
    assert set(accepted) <= set(options)
    for name, value in options.items():
        if name in accepted:
            assert repr(call(**{name: value})) != repr(call()), name
        else:
            with pytest.raises(TypeError, match=name):
                call(**{name: value})


def test_a_censoring_group_must_reach_the_horizon():
    y = rs.outcome([1, 2, 3, 9], [0, 1, 1, 0])
    with pytest.raises(rs.InputError, match=r"group 'a' of censoring_by.*ends at 2"):
        rs.brier_score(y, [0.5] * 4, 5, censoring_by=["a", "a", "b", "b"])


@pytest.mark.parametrize("metric", AT_HORIZON)
def test_a_few_early_entrants_cannot_stand_for_everyone(metric):
    with pytest.raises(rs.InputError, match="only 1 row at risk"):
        metric(rs.outcome([1, 5, 6, 7], [1, 1, 0, 0], [0, 2, 2, 2]), [0.4, 0.3, 0.2, 0.1], 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.brier_score(Y, 100 * D.risk, 9, cause=1), "outside 0 to 1 in 150 rows"),
        (lambda: rs.brier_score(Y, D.risk, [5, 9], cause=1), "one for each of 2 times"),
        (lambda: rs.time_dependent_auc(Y, np.ones((150, 3)), 9, cause=1), "3 columns for 1"),
        (lambda: rs.time_dependent_auc(Y, D.risk, 0.5, cause=1), "no row has had an event"),
        (lambda: rs.uno_concordance(Y, D.risk, 0.5, cause=1), "no pair of rows"),
        (lambda: rs.integrated_brier_score(Y, D.risk, [9], cause=1), "two or more times"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()


@pytest.mark.parametrize(
    "call",
    [
        lambda y, cause: rs.cumulative_incidence(y, cause),
        lambda y, cause: rs.nelson_aalen(y, cause=cause),
        lambda y, cause: rs.incidence_rate(y, unit="days", cause=cause),
        lambda y, cause: rs.brier_score(y, np.full(5, 0.2), 3, cause=cause),
        lambda y, cause: rs.decision_curve(y, np.full(5, 0.2), 3, cause=cause),
    ],
)
def test_a_cause_that_never_occurs_is_not_taken_for_a_risk_of_0_in_silence(call):
    y = rs.outcome([1, 2, 3, 4, 5], [1, 2, 0, 1, 0])
    call(y, 2)
    with pytest.warns(rs.RisksetWarning, match="No row has an event of cause 3, only of 1, 2"):
        call(y, 3)

import numpy as np
import pytest
from numpy.testing import assert_allclose

import riskset as rs
from riskset.core.risksets import RiskSets
from riskset.models.cox import finegray
from riskset.models.cox.finegray import Censoring, SubdistributionSets
from tests.curves.classic import awkward
from tests.models.cox_tables import FIXED, FRAME, cohort


def test_matches_crr_on_heavily_tied_times():
    # fit <- with(d, crr(time, event, cbind(risk, g), gtol = 1e-12))
    model = rs.FineGray(cause=1).fit(FRAME["risk", "g"], rs.outcome(FIXED.time, FIXED.event))
    assert_allclose(model.coef_, [0.984986955, 0.106095508], 1e-6)
    assert_allclose(model.summary()["se"], [0.910151746, 0.171157451], 1e-6)


def test_risks_are_breslows_as_in_crr_until_ties_matter(monkeypatch):
    X, y = cohort()
    fine = rs.outcome(y["time"] + np.arange(300) % 20 / 20, y["event"])
    for outcome, ties in (fine, "breslow"), (y, "efron"):
        model = rs.FineGray().fit(X, outcome)
        by_cox = RiskSets(outcome, ties=ties).evaluate(model.predict(X)).log_hazard
        assert_allclose(model.hazards_[0].log_jumps, by_cox)
    monkeypatch.setattr(finegray, "_HARMLESS_GAP", 1)
    monkeypatch.setattr(finegray, "_HARMLESS_SHARE", 1)
    # predict(fit, first 2 rows), from the fit above
    model = rs.FineGray(cause=1).fit(FRAME["risk", "g"], rs.outcome(FIXED.time, FIXED.event))
    assert_allclose(model.predict_risk(FRAME[:2], 15)[:, 0], [0.178809349, 0.203311994], 1e-6)


@pytest.mark.parametrize("model", [rs.FineGray(), rs.Cox(cause=1)], ids=repr)
@pytest.mark.parametrize("causes", [1, 2])
def test_risk_is_right_when_follow_up_is_counted_in_a_few_long_periods(model, causes):
    X, y = cohort(3000, causes=causes)
    y, times = rs.outcome(np.ceil(y["time"] / 50), y["event"]), [1, 2, 3]
    observed = rs.cumulative_incidence(y, cause=1).at(times)["estimate"]
    # Breslow's baseline is 0.06 or more too low here.
    assert_allclose(model.fit(X, y).predict_risk(X, times).mean(axis=0), observed, atol=0.015)
    nothing = np.empty((3000, 0))
    assert_allclose(model.fit(nothing, y).predict_risk(nothing[:1], times)[0], observed, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_sums_match_a_table_of_every_weight(seed):
    y, values, weights = awkward(seed, causes=3)
    sets = SubdistributionSets(y, 1, Censoring(y, weights))
    time, censored = y["time"], y["event"] == 0

    def uncensored_before(t):
        lost = np.unique(time[censored & (time < t) & (weights > 0)])
        return np.prod(
            [1 - weights @ (censored & (time == u)) / (weights @ (time >= u)) for u in lost]
        )

    table = np.array(
        [
            [
                1 if own >= t else (event > 1) * uncensored_before(t) / uncensored_before(own)
                for own, event in y
            ]
            for t in sets.times
        ]
    )
    assert_allclose(sets.totals(weights * values)[0], table @ (weights * values))
    steps = np.arange(1.0, len(table) + 1)
    assert_allclose(weights * sets.accumulate(steps, 0 * steps), weights * (steps @ table))


def test_with_one_cause_it_is_cox_with_robust_errors():
    X, y = cohort()
    ours, cox = rs.FineGray().fit(X, y), rs.Cox("breslow", robust=True).fit(X, y)
    assert_allclose(ours.covariance_, cox.covariance_)
    assert_allclose(ours.predict(X), cox.predict(X))


def test_weights_and_groups_equal_repeated_rows():
    X, y = cohort(causes=2)
    counts = np.arange(300) % 3
    rows = np.repeat(np.arange(300), counts)
    weighted = rs.FineGray(cause=2).fit(X, y, counts)
    repeated = rs.FineGray(cause=2).fit(X[rows], y[rows], groups=rows)
    assert_allclose(weighted.coef_, repeated.coef_)
    assert_allclose(weighted.covariance_, repeated.covariance_, 1e-6)


def test_risks_rise_and_never_total_more_than_one():
    X, y = cohort(1000, causes=3)
    model = rs.FineGray(cause=2).fit(X, y)
    extreme = {"age": np.linspace(-50, 250, 40), "male": np.arange(40) % 2}
    risks = model.predict_incidence(extreme, np.linspace(0, model.max_time_, 30))
    assert (np.diff(risks) >= 0).all()
    assert risks.sum(axis=0).max() == pytest.approx(1, abs=1e-12)
    for cause in 1, 2, 3:
        observed = rs.cumulative_incidence(y, cause=cause).at([40])["estimate"][0]
        assert model.predict_risk(X, 40, cause).mean() == pytest.approx(observed, abs=0.02)


def test_late_entry_is_refused():
    with pytest.raises(rs.InputError, match="cannot use entry times"):
        rs.FineGray(cause=1).fit(FRAME[["g"]], rs.outcome(FIXED.time, FIXED.event, FIXED.entry))

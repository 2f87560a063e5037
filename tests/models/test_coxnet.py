import numpy as np
import polars as pl
import pytest

import riskset as rs
from riskset.core.risksets import RiskSets
from riskset.prepare.folds import assign_folds
from tests.models.coxnet_cases import cohort


def test_the_loss_is_the_cross_validated_partial_likelihood():
    X, y = cohort(late=True)
    weights = np.random.default_rng(0).choice([0.5, 1.5], len(y))
    weights /= weights.mean()
    penalties = [0.1, 0.03, 0.003]
    model = rs.CoxNet(penalty=penalties, cv=4).fit(X, y, weights)
    fold, loss = assign_folds(y, 4), np.zeros(3)
    for k in range(4):
        train = fold != k
        fit = rs.coxnet_path(X[train], y[train], penalties=penalties, weights=weights[train])
        for j, eta in enumerate(fit.coefs @ X.T):
            loss[j] += RiskSets(y[train], weights=weights[train]).evaluate(eta[train]).loglik
            loss[j] -= RiskSets(y, weights=weights).evaluate(eta).loglik
    # The folds are solved to a small share of a standard error, not exactly.
    np.testing.assert_allclose(model.cv_results_["loss"], loss / (weights @ y["event"]), atol=5e-4)
    assert model.penalty_ == penalties[loss.argmin()]
    final = rs.coxnet_path(X, y, penalties=[model.penalty_], weights=weights)
    np.testing.assert_allclose(model.coef_, final.coefs[0], atol=1e-6)


def test_stopping_early_finds_the_best_penalty_of_the_whole_path():
    X, y = cohort(rows=300, numbers=60)
    early = rs.CoxNet(cv=5).fit(X, y)
    grid = early.cv_results_["penalty"][0] * 10 ** -(np.arange(40) / 12)
    assert len(early.cv_results_) < 25
    assert rs.CoxNet(penalty=grid, cv=5).fit(X, y).penalty_ == pytest.approx(early.penalty_)


def test_the_mix_is_chosen_by_its_loss():
    X, y = cohort(rows=300, numbers=60)
    model = rs.CoxNet(l1_ratio=[0, 1], cv=5).fit(X, y)
    best = model.cv_results_.sort("loss").row(0, named=True)
    assert set(model.cv_results_["l1_ratio"]) == {0, 1}
    assert (model.l1_ratio_, model.penalty_) == (1, best["penalty"])


def test_the_one_standard_error_rule():
    model = rs.CoxNet(rule="1se").fit(*cohort())
    best = model.cv_results_.sort("loss").row(0, named=True)
    near = model.cv_results_.filter(pl.col("loss") <= best["loss"] + best["se"])
    assert model.penalty_ == near["penalty"].max() > best["penalty"]


def test_groups_keep_copies_of_a_patient_from_flattering_small_penalties():
    X, y = cohort(rows=100, numbers=40)
    copies = X.repeat(5, axis=0), y.repeat(5)
    grouped = rs.CoxNet(cv=5).fit(*copies, groups=np.arange(100).repeat(5))
    assert grouped.penalty_ > 5 * rs.CoxNet(cv=5).fit(*copies).penalty_


def test_a_raw_frame_needs_no_preparation():
    table = rs.simulate.wide_cohort(3000, 40)
    X, y = table[:, :40], rs.outcome(table["time"], table["event"])
    model = rs.CoxNet(unpenalized=["age"]).fit(X[:2000], y[:2000])
    assert {"smoking[never]", "smoking[current]", "lab_000[missing]"} < set(model.terms_)
    assert model.score(X[2000:], y[2000:]) > 0.76
    risk = model.predict_risk(X[2000:], 1826)[:, 0]
    observed = 1 - rs.kaplan_meier(y[2000:]).at([1826])["estimate"][0]
    assert risk.mean() == pytest.approx(observed, abs=0.03)
    with pytest.raises(rs.InputError, match="'lab_000' is missing"):
        rs.CoxNet(missing="error").fit(X, y)


def test_without_a_penalty_it_predicts_as_cox_does_under_competing_causes():
    X, y = cohort(rows=300, late=True)
    y["event"] *= 1 + (X[:, 2] + np.random.default_rng(0).normal(size=300) > 0.5)
    weights = 1 + np.arange(300) % 3
    ours = rs.CoxNet(penalty=0, cause=2).fit(X, y, weights)
    cox = rs.Cox(cause=2).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, cox.coef_, atol=1e-4)
    times = [0, 3, 10]
    np.testing.assert_allclose(
        ours.predict_incidence(X, times), cox.predict_incidence(X, times), atol=1e-4
    )


@pytest.mark.parametrize("cases", [1, 3])
def test_a_rare_competing_cause_does_not_stop_the_fit(cases):
    X, y = cohort()
    y["event"][np.flatnonzero(y["event"])[:cases]] = 2
    model = rs.CoxNet(cause=1).fit(X, y)
    assert model.predict_risk(X, y["time"].max(), cause=2).mean() == pytest.approx(
        cases / len(y), rel=0.7
    )


def test_shifting_and_scaling_a_column_changes_no_prediction():
    X, y = cohort()
    moved = X.copy()
    moved[:, 0] = 1e3 * X[:, 0] + 1e9
    risks = [rs.CoxNet().fit(each, y).predict_risk(each, [5, 10]) for each in (X, moved)]
    np.testing.assert_allclose(*risks, atol=1e-5)


def test_columns_that_are_constant_or_collinear_within_a_fold_are_carried():
    X, y = cohort()
    X[:, 3] = np.arange(len(y)) == np.flatnonzero(y["event"])[0]
    X[:, 2] = X[:, 0] + X[:, 3]
    model = rs.CoxNet().fit(X, y)
    assert model.cv_results_["loss"].is_finite().all()
    assert model.coef_[0] + model.coef_[2] > 0.7


def test_a_selected_model_gives_no_p_values():
    summary = rs.CoxNet(penalty=0.05, n_resamples=2).fit(*cohort()).summary()
    assert summary.columns == ["term", "estimate", "ratio", "lower", "upper", "selected"]


def test_cross_validation_stops_where_the_path_diverges_and_says_so():
    X, y = cohort()
    X[:, -1] = (y["event"] == 0) & (np.arange(len(y)) % 4 == 0)
    with pytest.warns(rs.RisksetWarning, match="without bound. The path stops at 0.01"):
        model = rs.CoxNet(penalty=[0, 0.01, 0.1]).fit(X, y)
    assert model.cv_results_["penalty"].to_list() == [0.1, 0.01]
    with pytest.raises(rs.InputError, match="Use a larger penalty"):
        rs.CoxNet(penalty=0).fit(X, y)


def test_on_noise_cross_validation_chooses_the_null_model_and_says_so():
    X, y = cohort()
    noise = np.random.default_rng(1).normal(size=X.shape)
    with pytest.warns(rs.RisksetWarning, match="removes every penalised coefficient"):
        model = rs.CoxNet(rule="1se").fit(noise, y)
    assert np.ptp(model.predict_risk(noise, 5)) == 0


@pytest.mark.parametrize("constant", [False, True])
def test_the_null_model_is_returned_and_announced(constant):
    X, y = cohort()
    model = rs.CoxNet(penalty=None if constant else 10, ties="breslow")
    with pytest.warns(rs.RisksetWarning, match="removes every penalised coefficient"):
        model.fit(np.ones_like(X) if constant else X, y)
    hazard = rs.nelson_aalen(y).at([5])["estimate"][0]
    np.testing.assert_allclose(model.predict_survival(X, 5), np.exp(-hazard))


def test_resampling_gives_the_spread_of_each_coefficient():
    X, y = cohort(rows=500)
    summary = rs.CoxNet(penalty=0, n_resamples=150).fit(X, y).summary()
    spread = (summary["upper"] - summary["lower"]) / 3.92
    # The bootstrap's own noise at 150 refits is about a tenth.
    np.testing.assert_allclose(spread, rs.Cox().fit(X, y).summary()["se"], rtol=0.35)
    selected = rs.CoxNet(penalty=0.08, n_resamples=30).fit(X, y).summary()["selected"]
    assert selected[0] == 1
    assert selected[3] < 0.3


def test_threads_change_nothing():
    X, y = cohort(rows=2500, numbers=10, flags=50)
    one, many = (rs.CoxNet(n_jobs=jobs, n_resamples=4).fit(X, y) for jobs in (1, 3))
    assert one.cv_results_.equals(many.cv_results_)
    assert one.summary().equals(many.summary())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 150}, "too few for 150 folds"),
        ({"rule": "best"}, "rule cannot be"),
        ({"rule": "1se", "penalty": 0.1}, "only one is given"),
        ({"penalty": -1}, "0 or more"),
        ({"penalty": "auto"}, "or None to choose, not 'auto'"),
        ({"l1_ratio": None}, "l1_ratio must be"),
        ({"unpenalized": None}, "a list of column names"),
        ({"l1_ratio": []}, "l1_ratio must be"),
        ({"n_resamples": -1}, "n_resamples must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.CoxNet(**options).fit(*cohort())


def test_held_out_scores_come_from_the_other_folds():
    X, y = cohort()
    model = rs.CoxNet(cv=3).fit(X, y)
    held = assign_folds(y, 3) == 1
    coefs = rs.coxnet_path(X[~held], y[~held], penalties=[model.penalty_]).coefs[0]
    scores = (X[held] - X[~held].mean(axis=0)) @ coefs
    # The folds are solved to a small share of a standard error, not exactly.
    np.testing.assert_allclose(model.held_out_scores()[held], scores, atol=0.02)
    with pytest.raises(rs.InputError, match="come from cross-validation"):
        rs.CoxNet(penalty=0.01).fit(X, y).held_out_scores()


@pytest.mark.parametrize("wild", [1e9, -1e9])
def test_one_wild_value_does_not_empty_the_model(wild):
    X, y = cohort(rows=400)
    X[7, 1] = wild
    assert rs.CoxNet().fit(X, y).coef_[0] > 0.5


def test_a_table_that_gives_no_terms():
    _, y = cohort()
    X = {"site": ["north"] * len(y)}
    assert np.ptp(rs.CoxNet().fit(X, y).predict_risk(X, 5)) == 0


def test_a_column_that_orders_every_event_stops_the_path_before_risks_underflow():
    time, penalties = np.arange(1, 401.0), np.geomspace(0.1, 1e-7, 50)
    with pytest.warns(rs.RisksetWarning, match="grow without bound"):
        path = rs.coxnet_path(time[:, None], rs.outcome(time, np.ones(400)), 1.0, penalties)
    assert np.isfinite(path.coefs).all()

"""Awkward input gives the right number, or a clear message."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import riskset as rs
from riskset import InputError, RisksetWarning
from riskset.core.risksets import RiskSets
from riskset.models.cox import solver
from riskset.models.cox.matrix import Matrix
from tests.models.cox_tables import cohort

X, Y = cohort()
PLAIN = pl.Series(np.arange(300))


@pytest.mark.parametrize("time", [-1, np.inf, np.nan])
def test_bad_times_are_refused_when_the_outcome_is_built(time):
    with pytest.raises(InputError, match=r"time is .* 1 row"):
        rs.outcome([1, time], [1, 0])


def test_everyone_is_at_risk_at_time_zero():
    at_zero = rs.Cox().fit(X, rs.outcome(Y["time"] - 1, Y["event"]))
    assert Y["event"][Y["time"] == 1].any()
    assert_allclose(at_zero.coef_, rs.Cox().fit(X, Y).coef_)
    assert at_zero.predict_risk(X, 0).all()
    with pytest.raises(InputError, match="time 0"):
        at_zero.ph_test("log")


def test_event_codes_are_never_guessed():
    with pytest.raises(InputError, match="which means censored"):
        rs.outcome(Y["time"], Y["event"] + 1)
    with pytest.raises(InputError, match="event is text"):
        rs.outcome([1, 2], ["dead", "alive"])
    assert_array_equal(rs.outcome(Y["time"], Y["event"] + 1, codes={1: 0, 2: 1}), Y)


def test_several_causes_need_a_choice_and_risk_is_cumulative_incidence():
    X, y = cohort(2000, causes=2)
    with pytest.raises(InputError, match="several causes"):
        rs.Cox().fit(X, y)
    model = rs.Cox(cause=1).fit(X, y)
    observed = rs.cumulative_incidence(y, cause=1).at([100])["estimate"][0]
    assert model.predict_risk(X, 100).mean() == pytest.approx(observed, abs=0.01)
    other = rs.Cox(cause=2).fit(X, y)
    assert_allclose(model.predict_risk(X, 100, cause=2), other.predict_risk(X, 100))


def test_times_equal_up_to_rounding_are_tied():
    noisy = rs.outcome(Y["time"] * (1 + 1e-15 * (np.arange(300) % 3)), Y["event"])
    assert rs.Cox().fit(X, noisy).loglik_ == pytest.approx(rs.Cox().fit(X, Y).loglik_, rel=1e-12)


def test_censored_at_an_event_time_is_at_risk_and_entering_then_is_not():
    y = rs.outcome([2, 2, 3, 3], [1, 0, 0, 0], entry=[0, 0, 0, 2])
    model = rs.Cox().fit(np.empty((4, 0)), y)
    assert model.baseline_hazard().row(0) == pytest.approx((2, 1 / 3))


def test_causes_at_one_time_share_the_fall_in_survival():
    model = rs.Cox("breslow", cause=1).fit(np.empty((4, 0)), rs.outcome([1] * 4, [1, 2, 2, 0]))
    risks = model.predict_incidence(np.empty((1, 0)), 1).ravel()
    assert_allclose(risks, -np.expm1(-3 / 4) * np.array([1 / 3, 2 / 3]))


def test_empty_and_overlapping_intervals_are_refused_but_hospitals_may_overlap():
    with pytest.raises(InputError, match="entry is not before time in 1 row"):
        rs.outcome([1, 2], [1, 0], entry=[1, 0])
    y = rs.outcome(Y["time"] + 5, Y["event"], entry=np.arange(300) % 5)
    with pytest.raises(InputError, match=r"overlap in 1 row \(position 1\).*clusters="):
        rs.Cox().fit(X, y, groups=PLAIN.clip(1))
    assert rs.Cox().fit(X, y, clusters=PLAIN // 2).robust_
    with pytest.raises(InputError, match="overlap in 200 rows"):  # A join has tripled each row.
        rs.Cox().fit(X, y[PLAIN // 3], groups=PLAIN // 3)
    as_groups, as_clusters = (rs.Cox().fit(X, Y, **{k: PLAIN % 12}) for k in ("groups", "clusters"))
    assert_array_equal(as_groups.covariance_, as_clusters.covariance_)


def test_too_few_clusters():
    with pytest.raises(InputError, match="one group"):
        rs.Cox().fit(X, Y, groups=PLAIN * 0)
    with pytest.warns(RisksetWarning, match="only 3 groups"):
        rs.Cox().fit(X, Y, groups=PLAIN % 3)


def test_a_tiny_early_risk_set_is_flagged():
    entry = np.r_[0, np.full(299, 2)]
    y = rs.outcome(np.r_[1, Y["time"][1:] + 2], np.r_[1, Y["event"][1:]], entry)
    model = rs.Cox().fit(X, y)
    with pytest.warns(RisksetWarning, match="Late entry leaves only 1 row at risk at time 1"):
        model.predict_risk(X, 50)


def test_no_events():
    with pytest.raises(InputError, match="no event"):
        rs.Cox().fit(X, rs.outcome(Y["time"], np.zeros(300)))


@pytest.mark.parametrize(("value", "word"), [(None, "missing"), (np.inf, "infinite")])
@pytest.mark.parametrize("model", [rs.Cox(), rs.FineGray(), rs.Cox(formula="log(age)")], ids=repr)
def test_a_bad_covariate_is_named(model, value, word):
    with pytest.raises(InputError, match=rf"'age' is {word} in 1 row \(position 4\)"):
        model.fit(X.with_columns(X["age"].clone().scatter(4, value)), Y)


def test_a_bad_value_in_a_sparse_matrix_is_placed_by_its_row():
    matrix = sparse.csr_array(([1, np.inf], ([2, 7], [0, 0])), (300, 1))
    with pytest.raises(InputError, match=r"'x0' is infinite in 1 row \(position 7\)"):
        rs.Cox().fit(matrix, Y)


def test_missing_indicator_equals_filling_by_hand():
    gaps = X.with_columns(pl.when(PLAIN % 4 > 0).then("age"))
    by_hand = gaps.select(pl.col("age").fill_null(0), pl.col("age").is_null().alias("m"), "male")
    model = rs.Cox(missing="indicator").fit(gaps, Y)
    assert model.terms_ == ("age", "age[missing]", "male")
    assert_allclose(model.predict(gaps), rs.Cox().fit(by_hand, Y).predict(by_hand), atol=1e-8)


def test_constant_and_collinear_columns_are_named_and_left_out():
    wider = X.with_columns(site=0.1, female=1 - pl.col("male"), born=2020 - pl.col("age"))
    with pytest.warns(RisksetWarning, match="Not estimable: 'site', 'female', 'born'"):
        model = rs.Cox().fit(wider, Y)
    plain = rs.Cox().fit(X, Y)
    assert model.summary().row(2)[1:] == (None,) * 8
    assert_allclose(model.summary()["se"][:2], plain.summary()["se"])
    assert_allclose(model.predict_risk(wider, 50), plain.predict_risk(X, 50))
    assert_allclose(model.ph_test().drop_nulls()["p"], plain.ph_test()["p"])
    assert model.residuals("dfbeta")["site"].is_null().all()
    assert np.isfinite(rs.Cox(ridge=1).fit(wider.drop("site"), Y).coef_).all()


def test_a_column_constant_within_strata_is_not_estimable():
    with pytest.warns(RisksetWarning, match="Not estimable: 'male'"):
        rs.Cox(strata="sex").fit(X.with_columns(sex="male"), Y)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("n_spared", [1, 40])
def test_a_level_without_events_is_flagged_and_ridge_bounds_it(n_spared, robust):
    spared = (Y["event"] == 0) & (np.cumsum(Y["event"] == 0) <= n_spared)
    wider = X.with_columns(spared=spared)
    with pytest.warns(RisksetWarning, match="'spared' is unbounded.*ridge"):
        model = rs.Cox(robust=robust).fit(wider, Y)
    assert model.unbounded_ == ("spared",)
    assert model.summary()["se", "p", "ratio_upper"].row(2) == (None, None, None)
    rest = rs.Cox(robust=robust).fit(X.filter(~spared), Y[~spared])
    assert_allclose(model.summary()["estimate", "se"][:2], rest.summary()["estimate", "se"], 1e-5)
    assert -4 < rs.Cox(ridge=1).fit(wider, Y).coef_[2] < 0


def test_a_reference_level_without_events_unbounds_all_the_others():
    level = np.where(Y["event"] == 0, np.arange(300) % 3, 1 + np.arange(300) % 2)
    with pytest.warns(RisksetWarning, match="unbounded"):
        model = rs.Cox(formula="age + C(level)").fit(X.with_columns(level=level), Y)
    assert model.unbounded_ == ("level[1]", "level[2]")


@pytest.mark.parametrize("n", [5, 300, 3000])
def test_a_number_that_orders_the_events_perfectly_is_flagged(n):
    order = np.arange(n)
    with pytest.warns(RisksetWarning, match="'x0' is unbounded"):
        model = rs.Cox().fit(order[:, None], rs.outcome(order, np.ones(n)))
    assert np.isfinite(model.predict_risk(order[:, None], n / 2)).all()


def test_a_rare_strong_flag_makes_newton_overshoot_but_still_converges():
    time = np.arange(1.0, 2001)
    flag = np.isin(time, [1, 2, 4])
    model = rs.Cox().fit(flag[:, None], rs.outcome(time, np.ones(2000)))
    r = np.exp(model.coef_[0])
    shares = [k * r / (k * r + rest) for k, rest in [(3, 1997), (2, 1997), (1, 1997), (1, 1996)]]
    assert sum(shares) == pytest.approx(3)


def test_a_step_that_lowers_the_likelihood_is_halved():
    problem = solver._Problem(Matrix(X.to_numpy().T, 2, np.ones(300)), RiskSets(Y), np.zeros(2))
    newton = problem.null_inverse @ problem.start.score
    assert RiskSets(Y).evaluate(X.to_numpy() @ (3 * newton)).loglik < problem.start.objective
    moved = problem.climb(problem.start, 3 * newton)
    assert moved.objective > problem.start.objective
    assert_allclose(moved.coef, 1.5 * newton)


def test_failure_to_converge_is_reported(monkeypatch):
    monkeypatch.setattr(solver, "MAX_STEPS", 1)
    with pytest.warns(RisksetWarning, match="did not converge"):
        model = rs.Cox().fit(X, Y)
    assert "did not converge" in str(model)
    assert model.summary()["se"].is_finite().all()


def test_shifting_and_scaling_a_column_changes_no_prediction():
    huge = X.with_columns(pl.col("age") * 1e4 + 1e11)
    model, plain = rs.Cox().fit(huge, Y), rs.Cox().fit(X, Y)
    assert_allclose(model.coef_ * [1e4, 1], plain.coef_)
    assert_allclose(model.predict_risk(huge, [20, 90]), plain.predict_risk(X, [20, 90]), 1e-7)


def test_a_rare_competing_cause_gives_sound_risks():
    rng = np.random.default_rng(0)
    wide, fresh = rng.normal(size=(2, 300, 12))
    event = np.where(np.isin(np.arange(300), [3, 50, 200]), 2, Y["event"])
    y = rs.outcome(Y["time"], event)
    model = rs.Cox(cause=1).fit(wide, y)
    assert model.cause_ridges_[0] == 0 < model.cause_ridges_[1]
    assert model.predict_risk(fresh, 150, cause=2).max() < 0.1


def test_columns_are_matched_by_name_and_arrays_by_width():
    model = rs.Cox().fit(X, Y)
    assert_array_equal(model.predict(X.select("male", "age", extra=1)), model.predict(X))
    with pytest.raises(InputError, match="no column 'male'"):
        model.predict(X.drop("male"))
    with pytest.raises(InputError, match="1 column, but"):
        model.predict(np.ones((2, 1)))


def test_unseen_categories_and_strata_are_named():
    table = X.with_columns(site=pl.Series(["a", "b"] * 150))
    new = table[:1].with_columns(site=pl.lit("z"))
    with pytest.raises(InputError, match="'site' holds 'z'"):
        rs.Cox().fit(table, Y).predict(new)
    assert np.isfinite(rs.Cox(missing="indicator", unknown="missing").fit(table, Y).predict(new))
    with pytest.raises(InputError, match="site=z, male="):
        rs.Cox(strata=["site", "male"]).fit(table, Y).predict_risk(new, 10)


def test_curves_start_at_one_and_are_not_extended_silently():
    assert (rs.Cox().fit(X, Y).predict_survival(X, 0.5) == 1).all()
    with pytest.raises(InputError, match="Follow-up in training ends"):
        rs.Cox().fit(X, Y).predict_risk(X, 1000)
    table = X.with_columns(brief=Y["time"] < 20)
    with pytest.warns(RisksetWarning, match="'brief=true' ends before 50"):
        rs.Cox(strata="brief").fit(table, Y).predict_risk(table, 50)


def test_a_higher_score_means_an_earlier_event():
    model = rs.Cox().fit(X, Y)
    assert model.score(X, Y) > 0.6
    assert_array_equal(model.predict(X).argsort(), model.predict_risk(X, 50)[:, 0].argsort())


def test_diagnostics_need_the_unchanged_training_rows():
    matrix = X.to_numpy(writable=True)
    model = rs.Cox().fit(matrix, Y)
    matrix[:, 0] = matrix[::-1, 0]
    with pytest.raises(InputError, match="changed in place"):
        model.ph_test()
    del model._training
    with pytest.raises(InputError, match="model file does not hold"):
        model.residuals()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ties": "exact"}, "ties cannot be"),
        ({"missing": "drop"}, "missing cannot be"),
        ({"unknown": "guess"}, "unknown cannot be"),
        ({"ridge": -1}, "ridge must be"),
        ({"robust": "yes"}, "robust must be"),
        ({"strata": "sex"}, "no column 'sex'"),
        ({"strata": np.zeros(300)}, "strata must name columns"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        rs.Cox(**options).fit(X, Y)

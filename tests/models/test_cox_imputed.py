from copy import deepcopy

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riskset as rs
from benchmarks.accuracy.imputation import analyses, simulate
from tests.models.cox_tables import cohort

X, Y = cohort(400, causes=2)
GAPS = X.with_columns(pl.when(pl.int_range(400) % 4 > 0).then("age"))


def test_rubins_rules_match_mice():
    # mice::pool.scalar(c(.5, .7, .4), c(.04, .05, .045), n = 40, k = 1)
    fits = [deepcopy(rs.Cox(cause=1).fit(X[["age"]], Y)) for _ in range(3)]
    for fit, coef, variance in zip(fits, [0.5, 0.7, 0.4], [0.04, 0.05, 0.045], strict=True):
        fit.coef_[:], fit.covariance_[:], fit.n_events_ = coef, variance, 40
    pooled = rs.pool(fits)
    found = pooled.coef[0], pooled.covariance[0, 0], pooled.df[0]
    assert found == pytest.approx((0.533333333, 0.0761111111, 7.74721921))
    assert pooled.summary().columns == fits[0].summary().columns
    assert pooled.summary()["upper"][0] > 0.5333 + 2.3 * 0.0761**0.5
    assert "3 imputations" in repr(pooled)


def test_only_the_outcome_keeps_a_hazard_ratio_from_being_diluted():
    fits = analyses(*simulate(6000, np.random.default_rng(0)), imputations=3, seed=0)
    lab = {method: fit.summary()["estimate"][1] for method, fit in fits.items()}
    assert lab["imputed with the outcome"] == pytest.approx(lab["nothing missing"], abs=0.07)
    assert lab["imputed without it"] < lab["nothing missing"] - 0.15


def test_fits_that_mean_different_things_are_not_pooled():
    def fits(formula, tables):
        return [rs.Cox(formula=formula, cause=1).fit(table, Y) for table in tables]

    tables = rs.ChainedImputer(2).fit_imputations(GAPS, outcome=Y)
    with pytest.raises(rs.InputError, match="2 or more"):
        rs.pool(fits("age", [X]))
    with pytest.raises(rs.InputError, match="differ in their terms"):
        rs.pool(fits("age", [X]) + fits("male", [X]))
    with pytest.raises(rs.InputError, match="knots of ns"):
        rs.pool(fits("ns(age, df=3)", tables))
    assert len(rs.pool(fits("ns(age, knots=[55, 65])", tables)).summary()) == 3


@pytest.mark.parametrize("n_bins", [None, 4])
def test_predictions_average_the_imputations(n_bins):
    model = rs.ImputedCox(rs.ChainedImputer(3, 2), n_bins, cause=1).fit(GAPS, Y)
    tables = model.imputer_.imputations(GAPS)
    if n_bins:
        tables = [bins.transform(t) for bins, t in zip(model.discretizers_, tables, strict=True)]
    each = [cox.predict_risk(t, [20, 60]) for cox, t in zip(model.models_, tables, strict=True)]
    assert_allclose(model.predict_risk(GAPS, [20, 60]), np.mean(each, axis=0))
    assert_array_equal(model.predict(GAPS[4:5]), model.predict(GAPS)[4:5])
    assert model.score(GAPS, Y) > 0.55


def test_without_gaps_it_is_cox():
    ours, cox = rs.ImputedCox(cause=1).fit(X, Y), rs.Cox(cause=1).fit(X, Y)
    assert_allclose(ours.predict_incidence(X, 50), cox.predict_incidence(X, 50))
    assert np.isfinite(ours.predict(GAPS)).all()

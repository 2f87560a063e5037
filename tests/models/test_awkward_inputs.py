"""Awkward input that every tabular estimator must treat alike."""

import functools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import riskset as rs
from riskset.models.state import with_argument
from tests.models.cox_tables import cohort

MODELS = {
    "cox": rs.Cox,
    "cox_imputed": functools.partial(rs.ImputedCox, rs.ChainedImputer(1, 1)),
    "fine_gray": rs.FineGray,
    "coxnet": functools.partial(rs.CoxNet, penalty=0.005),
    "forest": functools.partial(rs.SurvivalForest, 30),
    "boost": functools.partial(rs.SurvivalBoost, 10, cv=0),
    "auto": rs.AutoSurvival,
}
X, Y = cohort(400, causes=2)
SITES = X.with_columns(site=pl.Series(["a", "b"] * 200))


@pytest.mark.parametrize("name", MODELS)
def test_coarse_times_from_zero_give_the_cumulative_incidence(name):
    y, matrix = rs.outcome(Y["time"] // 50, Y["event"]), X.to_numpy()
    model = MODELS[name](cause=1).fit(matrix, y)
    observed = rs.cumulative_incidence(y, cause=1).at([0, 1, 2])["estimate"]
    assert observed[0] == (y["event"][y["time"] == 0] == 1).sum() / len(y)
    assert_allclose(model.predict_risk(matrix, [0, 1, 2]).mean(axis=0), observed, atol=0.02)
    with pytest.raises(rs.InputError, match="1 column, but the model was fitted on 2"):
        model.predict(matrix[:, :1])


@pytest.mark.parametrize("name", [name for name in MODELS if name != "auto"])  # It is slow.
def test_new_rows_are_matched_by_name_and_answered_only_within_follow_up(name):
    model = MODELS[name](cause=1).fit(SITES, Y)
    assert_array_equal(
        model.predict(SITES.select("site", "male", "age", z=1)), model.predict(SITES)
    )
    with pytest.raises(rs.InputError, match="no column 'male'"):
        model.predict(SITES.drop("male"))
    assert (model.predict_survival(SITES, 0.99) == 1).all()
    with pytest.raises(rs.InputError, match="Follow-up in training ends"):
        model.predict_survival(SITES, Y["time"].max() + 1)

    new = SITES[:2].with_columns(site=pl.lit("z"))
    with pytest.raises(rs.InputError, match="'site' holds 'z' in 2 rows"):
        model.predict_risk(new, 30)
    lenient = with_argument(model, "unknown", "missing")
    assert_allclose(lenient.predict_risk(new, 30), model.predict_risk(SITES[:2], 30), atol=0.1)


@pytest.mark.parametrize("name", ["cox", "fine_gray", "coxnet"])
def test_linear_models_are_blind_to_a_shift_and_report_the_original_scale(name):
    huge = X.with_columns(pl.col("age") * 1e4 + 1e10)
    model, plain = (MODELS[name](cause=1).fit(table, Y) for table in (huge, X))
    assert_allclose(model.coef_ * [1e4, 1], plain.coef_, 1e-5)
    assert_allclose(model.predict_risk(huge, [20, 90]), plain.predict_risk(X, [20, 90]), 1e-5)


def test_constant_and_collinear_columns_stop_no_fit():
    wider = X.with_columns(one=1, born=2020 - pl.col("age"), site=pl.lit("a"))
    with pytest.warns(rs.RisksetWarning, match="Not estimable: 'one', 'born', 'site'"):
        model = rs.FineGray().fit(wider, Y)
    assert_allclose(model.coef_, [*rs.FineGray().fit(X, Y).coef_, np.nan, np.nan])
    assert MODELS["coxnet"](cause=1).fit(wider, Y).score(wider, Y) > 0.55


def test_a_column_that_is_constant_in_one_fold_is_named_there():
    wider = X.with_columns(rare=pl.int_range(400) < 20)
    with pytest.warns(rs.RisksetWarning, match="Not estimable: 'rare'"):
        scores = cross_val_score(rs.Cox(cause=1), wider, Y, cv=2, error_score="raise")
    assert scores.min() > 0.55


def test_numbers_of_any_width_are_read():
    wide = X.cast({"age": pl.Decimal(20, 10), "male": pl.Int128})
    assert_allclose(rs.Cox(cause=1).fit(wide, Y).coef_, rs.Cox(cause=1).fit(X, Y).coef_, 1e-6)

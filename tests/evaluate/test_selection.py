import numpy as np
import polars as pl
import pytest
from scipy import stats

import riskset as rs
from tests.models.test_contract import cohort


def with_noise(n=600, columns=37):
    X, y = cohort(n)
    noise = np.random.default_rng(1).normal(size=(columns, n))
    return X.with_columns(**{f"noise{j}": column for j, column in enumerate(noise)}), y


@pytest.mark.parametrize("by", ["logrank", "importance"])
def test_the_true_predictors_rank_first(by):
    ranked = rs.rank_variables(*with_noise(1500, 8), by, cause=1)
    assert set(ranked["variable"][:3]) == {"age", "lab", "flag"}


def test_the_logrank_score_is_close_to_the_exact_test():
    X, y = cohort()
    score = rs.rank_variables(X.select("flag", "smoking"), y, cause=1)
    for name, deviate in score.rows():
        exact = stats.norm.isf(rs.logrank(y, X[name], cause=1).p)
        # The sum of (O - E)² / E and the cube-root deviate are both a little conservative.
        assert deviate == pytest.approx(exact, rel=0.1, abs=0.05)


def test_completeness_counts_values_and_raised_flags():
    X = pl.DataFrame({"code": [0, 1, 0, 0], "lab": [2.0, None, 3.0, 5.0], "age": [5, 6, 7, 8]})
    ranked = rs.rank_variables(X, rs.outcome([1, 2, 3, 4], [1, 1, 0, 1]), "completeness")
    assert ranked.rows() == [("age", 1), ("lab", 0.75), ("code", 0.25)]


def test_cross_validation_keeps_few_variables_when_most_are_noise():
    X, y = with_noise()
    model = rs.SelectedModel(rs.Cox(missing="indicator", cause=1), n_variables=[1, 3, 41]).fit(X, y)
    assert model.variables_ == ("age", "lab", "flag")
    assert model.cv_results_["n_variables"].to_list() == [1, 3, 41]
    by_hand = rs.Cox(missing="indicator", cause=1).fit(X.select(model.variables_), y)
    np.testing.assert_array_equal(model.predict(X), by_hand.predict(X))


def test_the_count_is_capped_by_the_events():
    X, y = with_noise()
    model = rs.SelectedModel(
        rs.Cox(missing="indicator"), n_variables=40, events_per_variable=50, cause=1
    )
    assert len(model.fit(X, y).variables_) == (y["event"] == 1).sum() // 50


def test_tuning_picks_the_better_setting_and_names_an_unknown_one():
    X, y = cohort()
    grid = {"formula": ["smoking", "age + flag", "flag"]}
    assert rs.TunedModel(rs.Cox(cause=1), grid).fit(X, y).best_params_ == {"formula": "age + flag"}
    with pytest.raises(rs.InputError, match="Did you mean 'ridge'"):
        rs.TunedModel(rs.Cox(cause=1), {"rige": [1]}).fit(X, y)


def test_age_curves_are_each_bands_aalen_johansen_estimate():
    X, y = cohort()
    model = rs.AgeCurves(cause=1).fit(X, y)
    young, time = (X["age"] <= model.edges_[0]).to_numpy(), model.times_[40]
    risks = model.predict_risk(pl.DataFrame({"age": [20.0, None]}), time)[:, 0]
    by_hand = [rs.cumulative_incidence(own).at(time)["estimate"].item() for own in (y[young], y)]
    assert risks == pytest.approx(by_hand)

import numpy as np
import polars as pl
import pytest
from scipy import sparse, stats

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
    y = rs.outcome([1, 2, 3, 4], [1, 1, 0, 1])
    assert rs.rank_variables(X, y, "completeness", weights=[1, 7, 1, 1]).row(1) == ("code", 0.7)
    with pytest.raises(rs.InputError, match="groups apply only with by='importance'"):
        rs.rank_variables(X, y, "logrank", groups=[1, 1, 2, 2])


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


def test_inner_folds_survive_a_lone_level_an_empty_column_and_an_event_without_pairs():
    X, y = cohort(200)
    X = X.select("age", empty=pl.lit(None, float), ward=pl.Series(["a", "lone", *["a", "b"] * 99]))
    last = np.argmax(y["time"])
    few = rs.outcome(y["time"] + (np.arange(200) == last), np.isin(range(200), [1, 2, last]))
    tuned = rs.TunedModel(rs.Cox(), {"ridge": [1, 2]})
    model = rs.SelectedModel(tuned, ["age", "empty", "ward"]).fit(X, few)
    assert model.variables_ == ("age", "ward")
    assert model.model_.cv_results_["concordance"].is_finite().all()
    with pytest.raises(rs.InputError, match="which training did not"):
        model.predict(X.with_columns(ward=pl.lit("new")))


def test_a_selected_model_matches_a_matrix_by_position_and_checks_its_width():
    X, y = cohort()
    X = X.select("flag", "age")
    model = rs.SelectedModel(rs.Cox(cause=1), n_variables=1).fit(X, y)
    np.testing.assert_array_equal(model.predict(sparse.csr_array(X.to_numpy())), model.predict(X))
    with pytest.raises(rs.InputError, match="3 columns, but the model was fitted on 2"):
        model.predict(np.ones((4, 3)))


def test_inner_folds_keep_patients_whole_and_pass_on_their_weights():
    X, y = cohort(120)
    seen = []

    class Spy(rs.Cox):
        def fit(self, X, y, sample_weight=None, groups=None):
            seen.append((X["row"].to_numpy(), sample_weight, groups))
            return super().fit(X, y, sample_weight, groups)

    table, weights = X.select("age", row=np.arange(120)), np.linspace(1, 2, 120)
    inner = rs.TunedModel(Spy(cause=2), {"ridge": [1]})
    model = rs.SelectedModel(inner, ["age", "row"]).fit(table, y, weights, np.arange(120) // 2)
    assert model.cause_ == 2
    assert sorted(len(rows) for rows, _, _ in seen) == [80, 80, 80, 120]
    for rows, own, groups in seen:
        assert np.array_equal(rows[::2] + 1, rows[1::2])
        assert np.array_equal(own, weights[rows])
        assert np.array_equal(groups, rows // 2)

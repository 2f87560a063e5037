import numpy as np
import polars as pl
import pytest
from sklearn.pipeline import make_pipeline

import riskset as rs
from tests.models.test_contract import cohort, fitted

X, Y = cohort(800, seed=2)


def test_importance_is_the_fall_in_concordance_of_a_plain_loop():
    model, rng = fitted("cox"), np.random.default_rng(4)
    rows, order = rng.permutation(len(Y)), rng.permutation(len(Y))
    table, y = X[rows], Y[rows]
    by_hand = {
        c.name: model.score(table, y) - model.score(table.with_columns(c[order]), y) for c in table
    }
    found = rs.permutation_importance(model, X, Y, n_repeats=1, random_state=4).table
    assert dict(found.select("variable", "importance").rows()) == pytest.approx(by_hand)


def test_screening_finds_the_same_leaders_and_an_unused_column_scores_zero():
    table = X.with_columns(unused=pl.col("age") * 2)
    every = rs.permutation_importance(fitted("cox"), table, Y).table
    assert every.filter(variable="unused")["importance"].item() == 0
    top = rs.permutation_importance(fitted("cox"), table, Y, top=3)
    assert (
        top.table["variable"].to_list() == every["variable"].to_list()[:3] == ["age", "lab", "flag"]
    )
    assert len(top.plot().patches) == 3


def test_partial_dependence_of_a_small_risk_is_the_cox_line():
    model = fitted("cox")
    effect = rs.partial_dependence(model, X, "age", 0.02)
    slope = np.polyfit(effect.table["value"], effect.table["estimate"], 1)[0]
    assert slope == pytest.approx(model.coef_[0], rel=0.02)
    np.testing.assert_allclose(effect.curves.mean(axis=1), 0, atol=1e-12)
    assert len(effect.plot(n_curves=5).lines) == 7


def test_a_cox_effect_is_the_coefficient_with_its_interval():
    model = fitted("cox")
    summary = model.summary().rows_by_key("term", named=True, unique=True)
    raised = rs.cox_effect(model, X, "flag").table.row(1, named=True)
    assert [raised[key] for key in ("estimate", "lower", "upper")] == pytest.approx(
        [summary["flag"][key] for key in ("estimate", "lower", "upper")]
    )
    effect = rs.cox_effect(model, X, "lab")
    filled = cohort()[0]["lab"].mean() - X["lab"].quantile(0.5, "lower")
    missing = summary["lab[missing]"]["estimate"] + summary["lab"]["estimate"] * filled
    assert effect.table.row(-1)[:2] == (None, pytest.approx(missing))
    assert effect.plot().get_xticklabels()[-1].get_text() == "missing"


def test_bins_give_steps_and_other_models_are_refused():
    pipeline = make_pipeline(rs.Discretizer(4), rs.Cox(cause=1)).fit(X, Y)
    steps = rs.cox_effect(pipeline, X, "age").table["estimate"]
    assert steps.n_unique() == 4
    assert steps.is_sorted()
    with pytest.raises(rs.InputError, match="needs a Cox model"):
        rs.cox_effect(fitted("coxnet"), X, "age")


def test_missingness_curves_part_the_patients_by_having_a_value():
    curves = rs.missingness_curves(X, Y, "lab", cause=1).at(1)
    gaps = rs.cumulative_incidence(Y[X["lab"].is_null().to_numpy()]).at(1)
    assert curves.filter(group="missing").drop("group").equals(gaps)


def test_importance_uses_its_horizon_and_weights():
    model, some = fitted("cox"), np.arange(len(Y)) % 2
    found = rs.permutation_importance(model, X, Y, variables="age", horizon=2, weights=some)
    risk = model.predict_risk(X, 2)[:, 0]
    assert found.concordance == pytest.approx(
        rs.concordance(Y, risk, cause=1, weights=some).estimate
    )
    one_cause = rs.outcome(Y["time"], Y["event"] == 1)
    with pytest.raises(rs.InputError, match="Follow-up in training ends"):
        rs.permutation_importance(model, X, one_cause, horizon=99)


def test_a_variable_that_a_selected_model_left_out_has_no_importance():
    model = rs.SelectedModel(rs.Cox(cause=1), ["age", "flag"]).fit(X, Y)
    found, direct = (rs.permutation_importance(own, X, Y).table for own in (model, model.model_))
    assert found.equals(direct)
    assert found["importance"].to_list()[2:] == [0, 0]


def test_effects_are_taken_at_codes_that_occur_and_across_a_rare_count():
    table = X.select("age", stage=np.arange(len(Y)) % 3 * 10, stays=np.arange(len(Y)) - 785)
    table = table.with_columns(pl.col("stays").clip(0))
    model = rs.Cox(formula="age + C(stage) + stays", cause=1).fit(table, Y)
    for effect in (
        rs.cox_effect(model, table, "stage"),
        rs.partial_dependence(model, table, "stage", 1),
    ):
        assert effect.table["value"].to_list() == [0, 10, 20]
    assert rs.cox_effect(model, table, "stays").table["value"].to_list() == list(range(15))


def test_a_stratum_is_not_given_a_hazard_ratio_of_one():
    with pytest.raises(rs.InputError, match="No term of the model changes with 'smoking'"):
        rs.cox_effect(fitted("cox_strata"), X, "smoking")

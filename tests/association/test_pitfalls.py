import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import riskset as rs
from tests.association.cohorts import PIE1, cohort, fit, values

KNOWN = {"sensitivity": 0.85, "specificity": 0.9}


def doubted(message, data, **options):
    with pytest.warns(rs.RisksetWarning) as caught:
        result = fit(data, **options)
    assert [str(w.message) for w in caught] == [doubt.message for doubt in result.diagnostics]
    assert message in repr(result)
    return result


def rare():
    return cohort(5_000, (-4.5, 0.7), 0.8, 0.995, x_sd=1)


@pytest.mark.parametrize(
    ("sensitivity", "specificity"),
    [(0.5, 0.5), (0.3, 0.6), ("uniform(0.1, 0.4)", 0.6), ("beta(15, 85)", "beta(10, 90)")],
)
def test_a_flag_that_is_no_better_than_chance_is_refused(sensitivity, specificity):
    data, priors = cohort(200), {"sensitivity": sensitivity, "specificity": specificity}
    message = "must exceed 1.* At 1 a flag carries no information, and below 1 it is reversed"
    for method in "pie", "fixed", "bayes", "naive", "joint":
        with pytest.raises(rs.InputError, match=message):
            fit(data, method=method, interval="likelihood", **priors)
    with pytest.raises(rs.InputError, match=message):
        rs.scan_exposures(data, outcome="flagged", exposures=["x1"], **priors)


@pytest.mark.parametrize("answer", [1 - pl.col("truth"), pl.lit(0), pl.lit(1)])
def test_so_is_a_flag_that_the_charts_show_to_be_reversed_or_useless(answer):
    data = cohort(500).with_columns(chart=pl.when(pl.int_range(500) < 60).then(answer))
    with pytest.raises(rs.InputError, match="must exceed 1, but the charts show"):
        fit(data, reviewed="chart")


@pytest.mark.parametrize(
    "design", [{"sampled_by": "random"}, {"sampled_by": "flag", "flagged": 300, "patients": 1_000}]
)
def test_so_is_a_validation_table_that_is_no_better_than_chance(design):
    with pytest.raises(rs.InputError, match=r"20% of the flagged and 20% of the unflagged"):
        rs.priors.validation(tp=10, fp=40, fn=10, tn=40, **design)


@pytest.mark.parametrize("method", ["fixed", "pie", "bayes"])
def test_a_flagged_share_outside_the_known_rates_warns_and_gives_no_estimate(method):
    for data, known in (rare(), KNOWN), (cohort(), {"sensitivity": 0.4, "specificity": 0.99}):
        result = doubted("lies on a boundary", data, method=method, interval="likelihood", **known)
        assert "the data contradict them" in result.diagnostics[0].message
        assert result.summary()["ratio"].is_null().all()
        assert method == "bayes" or np.isnan(result.test("x1"))


def test_contradicted_rates_are_noticed_in_one_group_by_period_and_in_a_scan():
    sites = pl.concat([cohort(300).with_columns(site=1), rare().with_columns(site=2)])
    doubted("contradict them in group 2", sites, by="site", **KNOWN)
    followed = rs.simulate.misclassified_periods(300)
    doubted("lies on a boundary", followed, periods="period", sensitivity=0.8, specificity=0.7)
    with pytest.raises(rs.InputError, match=r"lies on a boundary.* the data contradict them"):
        rs.scan_exposures(rare(), outcome="flagged", exposures=["x1"], **KNOWN)


def test_contradicted_rates_withhold_the_fixed_fit_but_not_the_naive_one():
    table = doubted("lies on a boundary", rare(), method="naive", **KNOWN).comparison()
    assert table["ratio"].is_null().to_list() == (table["method"] == "fixed").to_list()


@pytest.mark.parametrize("method", ["naive", "fixed", "joint"])
def test_the_priors_of_pie_serve_every_method(method):
    data = cohort(2_000, seed=1)
    result, beside = fit(data, method=method, **PIE1), fit(data, **PIE1).comparison()
    assert result.comparison().filter(method="fixed").equals(beside.filter(method="fixed"))
    assert ("leave out its uncertainty" in repr(result)) == (method == "fixed")
    if method != "fixed":
        assert result.summary().equals(fit(data, method=method).summary())


def test_a_prior_against_the_flagged_share_is_refused_or_doubted():
    with pytest.raises(rs.InputError, match=r"needs a specificity above 0\.98"):
        fit(rare(), sensitivity=0.8, specificity="uniform(0.90, 0.97)")
    result = doubted(
        "gives the flagged share", rare(), sensitivity=0.8, specificity="uniform(0.9, 0.99)"
    )
    share = rare()["flagged"].mean()
    assert result.accuracy["share_probability"][0] == pytest.approx((share - 0.01) / 0.09)


def test_a_runaway_is_never_an_estimate_and_the_penalty_cures_it():
    data = cohort(200).with_columns(flagged=pl.col("x1") > 0)
    result = doubted("ran away", data, interval="likelihood", **PIE1)
    assert result.summary().select("estimate", "se", "ratio").null_count().row(0) == (2, 2, 2)
    assert result.comparison()["estimate"].is_null().all()
    held = fit(data, penalty=True, sensitivity=0.85, specificity=0.9)
    assert 1 < values(held)[1] < 10


def test_a_level_that_runs_away_alone_keeps_its_finite_limit_and_spares_the_rest():
    """Fewer of its patients are flagged than false alarms alone would explain."""
    data = cohort(800).with_columns(x2=pl.int_range(800) < 60)
    data = data.with_columns(flagged=pl.when("x2").then(pl.int_range(800) < 1).otherwise("flagged"))
    result = doubted("no finite estimate for 'x2'.", data, interval="likelihood", **KNOWN)
    level = result.summary().row(2, named=True)
    assert (level["estimate"], level["lower"]) == (None, -np.inf)
    assert result.test("x2", level["upper"]) == pytest.approx(0.05, abs=1e-3)
    rest = fit(data.filter(~pl.col("x2")).drop("x2"), **KNOWN)
    np.testing.assert_allclose(values(result)[:2], values(rest), atol=1e-5)


def test_correlated_columns_are_no_runaway():
    data = cohort(3_000).with_columns(pl.col("x1") + 60)
    data = data.with_columns(x2=pl.col("x1") ** 2, x3=pl.col("x1") ** 3)
    assert np.isfinite(values(fit(data, **PIE1), "se")).all()


@pytest.mark.parametrize("flagged", [0, 1])
def test_one_absurd_value_neither_hides_an_effect_nor_looks_like_a_runaway(flagged):
    data = cohort(500).drop("truth")
    typo = pl.DataFrame({"x1": 1e6, "flagged": flagged}, data.schema)
    result = fit(data.vstack(typo), **KNOWN, interval="likelihood")
    clean = fit(data, **KNOWN, interval="likelihood")
    for column in "estimate", "lower", "upper":
        np.testing.assert_allclose(values(result, column), values(clean, column), atol=1e-4)


def test_few_patterns_leave_the_fit_to_the_prior():
    data = cohort(50_000, (-1, 0.7), binary=True)
    doubted("prior alone identifies", data, **PIE1)
    assert not fit(data, **KNOWN).diagnostics
    with pytest.raises(rs.InputError, match="too few combinations"):
        fit(data, method="joint")


def test_a_wrong_shape_pulls_accuracy_into_the_priors_tail():
    data = cohort(50_000).with_columns(pl.col("x1").round(1))
    truth = np.random.default_rng(1).random(len(data)) < 0.7 * expit(data["x1"].to_numpy())
    data = data.with_columns(rs.simulate.misclassify(truth, 0.85, 0.9, seed=2))
    doubted("pulls sensitivity", data, sensitivity="beta(85, 15)", specificity="beta(90, 10)")


def test_near_perfect_specificity_is_no_tail_of_a_flat_prior():
    data = cohort(100_000, (-3, 1), 0.8, 0.9999).with_columns(pl.col("x1").round(1))
    assert not fit(data, sensitivity="beta(80, 20)", specificity="uniform(0.7, 1)").diagnostics


def test_joint_maximum_likelihood_says_when_it_is_on_a_bound():
    doubted("specificity is 1, on its bound", cohort(), method="joint")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"specificity": None}, "no default, so specificity needs a prior"),
        ({"method": "naive", "reviewed": "truth"}, "makes no use of 'reviewed'"),
        ({"method": "naive", "by": "truth", **dict.fromkeys(KNOWN)}, "Give their priors"),
        ({"method": "bayes"}, "credible intervals"),
        ({"method": "PIE"}, "Did you mean 'pie'"),
        ({"interval": "bootstrap"}, "interval cannot be"),
        ({"level": 95}, "between 0 and 1"),
        ({"penalty": 2.5}, "true or false"),
        ({"accuracy": "beta(8, 2)"}, "not both"),
        ({"outcome": "x1", "predictors": []}, "must be 1 or 0.* 200 rows"),
        ({"outcome": "one"}, "both flagged"),
        ({"outcome": "gaps"}, "'gaps' is missing in 1 row"),
        ({"predictors": ["gaps"]}, "'gaps' is missing in 1 row"),
        ({"predictors": ["X1"]}, "Did you mean 'x1'"),
        ({"predictors": ["x1", "flagged"]}, "named twice"),
        ({"predictors": ["x1", "one"]}, "'one' is the same in every row"),
        ({"predictors": ["truth", "x1", "double"]}, "terms 'x1', 'double' are collinear"),
        ({"sensitivity": {0: 0.8}}, "name the groups' column"),
        ({"by": "truth", "sensitivity": {0: 0.8, 2: 0.9}}, "names '2'"),
        ({"by": "truth", "sensitivity": {0: 0.8}}, "In group 1: .*sensitivity needs a prior"),
        ({"by": ["truth"]}, "by its name, as text, not as list"),
        ({"outcome": pl.Series([0, 1])}, "by its name, as text, not as Series"),
        ({"method": "bayes", "interval": "likelihood", "random_state": "a"}, "random_state must"),
        ({"by": "x1"}, "200 groups"),
        ({"sampling_probability": "one"}, "applies to reviewed charts"),
        ({"reviewed": "truth", "sampling_probability": "x1"}, "above 0 and at most 1"),
        ({"reviewed": "truth", "specificity": 1}, "specificity is not 1"),
        ({"periods": "truth"}, "count periods from 1"),
        ({"periods": "one", "reviewed": "truth"}, "cannot be used with periods"),
    ],
)
def test_bad_input_is_refused(options, message):
    gaps = pl.when(pl.int_range(200) > 0).then("truth")
    data = cohort(200).with_columns(one=1, double=2 * pl.col("x1"), gaps=gaps)
    with pytest.raises(rs.InputError, match=message):
        fit(data, **(KNOWN | options))

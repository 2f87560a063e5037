from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp, ndtr

import riskset as rs
from riskset.association.charts import chart_weights
from riskset.association.saddlepoint import normal_score
from tests.association.cohorts import (
    PIE1,
    assert_is_maximum,
    cohort,
    design,
    fit,
    flag_loglik,
    integrated_loglik,
    on_grid,
    values,
)

lenient = pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")


def with_charts(data, chance, seed=0):
    drawn = np.random.default_rng(seed).random(len(data)) < chance
    return data.with_columns(chart=pl.when(pl.Series(drawn)).then("truth"), chance=chance)


def test_reviewed_rows_enter_one_joint_likelihood():
    data = cohort(300, (-0.5, 1))
    data = with_charts(data, np.where(data["flagged"], 0.5, 0.2))
    read, rest = data.drop_nulls("chart"), data.filter(pl.col("chart").is_null())
    a, b, log_weights = on_grid((0.5, 1), (0.5, 1), 28)

    def loglik(coefs):
        case = expit(design(read) @ coefs)
        right = np.where(read["truth"], a, b)
        seen = np.where(read["truth"] == read["flagged"], right, 1 - right)
        charts = np.log(seen * np.where(read["truth"], case, 1 - case)).sum(axis=1)
        return logsumexp(charts + flag_loglik(rest, coefs, a, b).sum(axis=1) + log_weights)

    result = fit(data, reviewed="chart")
    assert_is_maximum(result, loglik)
    assert result.reviewed == len(read)
    # Chances that depend on the flag alone change nothing.
    weighted = fit(data, reviewed="chart", sampling_probability="chance")
    np.testing.assert_allclose(values(weighted, "se"), values(result, "se"), rtol=1e-6)


def test_with_every_chart_reviewed_the_flag_is_irrelevant():
    data = cohort(300)
    expected = values(fit(data, outcome="truth", method="naive"))
    np.testing.assert_allclose(values(fit(data, reviewed="truth")), expected, atol=1e-6)


def test_chart_weights_sum_to_the_effective_number():
    flagged, truth = np.array([1, 1, 0, 0, 0], bool), np.array([1, 0, 1, 0, np.nan])
    weights = chart_weights(flagged, truth, np.array([0.2, 0.2, 1, 1 / 3, 0.5]))
    np.testing.assert_allclose(weights, [1, 1, 0.4, 1.2, 0])  # (1 + 3)² / (1 + 9) = 1.6


@lenient
def test_a_review_steered_by_a_screen_needs_its_probabilities():
    data = cohort(20_000, (-1.5, 0.7), 0.8, 0.95, binary=True)
    suspect = np.random.default_rng(1).random(len(data)) < np.where(data["truth"], 0.7, 0.05)
    data = with_charts(data, np.where(suspect | data["flagged"].to_numpy(), 0.5, 0.05))
    weighted = fit(data, reviewed="chart", sampling_probability="chance")
    assert weighted.accuracy["fitted"][0] == pytest.approx(0.8, abs=0.04)
    assert fit(data, reviewed="chart").accuracy["fitted"][0] < 0.6


def test_flagged_charts_alone_leave_sensitivity_to_a_prior():
    data = cohort(2_000)
    data = with_charts(data, np.where(data["flagged"], 0.2, 0))
    with pytest.raises(
        rs.InputError, match="No unflagged chart was reviewed, so sensitivity needs a prior"
    ):
        fit(data, reviewed="chart")
    result = fit(data, reviewed="chart", sensitivity="beta(85, 15)")
    share, ppv = data["flagged"].mean(), data["chart"].mean()
    by_hand = 1 - share * (1 - ppv) / (1 - share * ppv / 0.85)
    assert result.accuracy["expected"][1] == pytest.approx(by_hand, abs=0.01)


def test_groups_add_their_own_integrals():
    data = cohort(300, (0, 1)).with_columns(site=pl.Series(["a", "b"] * 150))
    ranges = {"a": ((0.6, 0.8), (0.9, 1)), "b": ((0.8, 1), (0.7, 0.9))}
    priors = {
        name: {site: rs.priors.uniform(*pair[axis]) for site, pair in ranges.items()}
        for axis, name in enumerate(("sensitivity", "specificity"))
    }

    def loglik(coefs):
        return sum(integrated_loglik(data.filter(site=s), coefs, *ranges[s], 16) for s in ranges)

    assert_is_maximum(fit(data, by="site", **priors), loglik)


def test_accuracy_by_group_removes_a_false_effect():
    data = cohort(20_000, (-1, 0, 0.7), x_sd=1).with_columns(pl.col("x1") > 0)
    a, b = np.where(data["x1"], [[0.9], [0.9]], [[0.7], [0.95]])
    data = data.with_columns(rs.simulate.misclassify(data["truth"], a, b, seed=1))
    result = fit(
        data, by="x1", sensitivity={False: 0.7, True: 0.9}, specificity={"false": 0.95, "1": 0.9}
    )
    assert abs(values(result)[1]) < 0.1
    assert result.comparison().filter(method="naive")["lower"][1] > 0.4


def period_loglik(data, coefs, a, b):
    """Sum over every history of true states, a row at a time."""
    total = 0
    for (x, last, flagged), count in zip(
        *np.unique(data.to_numpy(), axis=0, return_counts=True), strict=True
    ):
        hazard, chance = expit(coefs[:-1] + coefs[-1] * x), 0
        for history in product((0, 1), repeat=int(last)):
            path, was_ill = 1, 0
            for period, ill in enumerate(history):
                path *= ill if was_ill else hazard[period] if ill else 1 - hazard[period]
                flag = a if ill else 1 - b
                path *= flag if flagged and period == last - 1 else 1 - flag
                was_ill = ill
            chance += path
        total += count * np.log(chance)
    return total


def test_discrete_time_with_known_and_with_uncertain_accuracy():
    data = rs.simulate.misclassified_periods(1_500, (-1.5, -1, -2)).with_columns(
        pl.col("x1").sign()
    )
    known = fit(data, periods="period", sensitivity=0.8, specificity=0.98)
    assert known.terms == [*(f"intercept[period {k}]" for k in (1, 2, 3)), "x1"]
    assert_is_maximum(known, lambda coefs: period_loglik(data, coefs, 0.8, 0.98))

    a, b, log_weights = on_grid((0.7, 0.9), (0.96, 1), 12)
    spread = fit(
        data, periods="period", sensitivity="uniform(.7, .9)", specificity="uniform(.96, 1)"
    )
    assert_is_maximum(
        spread, lambda c: logsumexp(period_loglik(data, c, a[:, 0], b[:, 0]) + log_weights)
    )


def test_one_period_is_the_ordinary_model():
    data = cohort(500).with_columns(period=1)
    one, ordinary = fit(data, periods="period", **PIE1), fit(data, **PIE1)
    for column in "estimate", "se":
        np.testing.assert_allclose(values(one, column), values(ordinary, column), atol=2e-5)


@lenient
@pytest.mark.parametrize("patients", [200, 20_000])
def test_bayes_against_the_posterior_on_a_grid(patients):
    """With one binary exposure the posterior is a bent ridge, far from normal."""
    data = cohort(patients, (-1, 1.5), binary=True)
    result = fit(
        data, method="bayes", interval="likelihood", sensitivity=0.85, specificity="uniform(.8, 1)"
    )
    cells = data.group_by("x1", "flagged").len()
    intercept, slope = np.linspace(-6, 1, 281)[:, None, None], np.linspace(-1, 7, 321)[:, None]
    b, logs = np.linspace(0.801, 0.999, 100), -((intercept / 5) ** 2 + (slope / 2.5) ** 2) / 2
    for x, flagged, count in cells.iter_rows():
        flag = 1 - b + (0.85 + b - 1) * expit(intercept + slope * x)
        logs = logs + count * np.log(flag if flagged else 1 - flag)
    below = np.exp(logs - logsumexp(logs)).sum(axis=(0, 2)).cumsum()
    row = result.summary().row(1, named=True)
    found = np.interp([row["lower"], row["estimate"], row["upper"]], slope[:, 0] + 0.0125, below)
    # Four Monte Carlo errors, at the least number of draws that is accepted.
    assert (np.abs(found - [0.025, 0.5, 0.975]) < [0.02, 0.07, 0.02]).all()
    assert result.effective_draws > 800


def test_bayes_finds_accuracy_that_the_data_pin_down():
    data = cohort(300_000).with_columns(pl.col("x1").round())
    sampled, pie = fit(data, method="bayes", interval="likelihood", **PIE1), fit(data, **PIE1)
    assert sampled.effective_draws > 800
    np.testing.assert_allclose((values(sampled) - values(pie)) / values(pie, "se"), 0, atol=0.2)
    np.testing.assert_allclose(values(sampled, "se"), values(pie, "se"), rtol=0.1)


def test_the_scan_agrees_with_refitting_each_exposure():
    data = cohort(6_000, (-1, 0.6, 0.06, 0), seed=4)
    data = data.with_columns(
        kind=pl.Series(list("abc") * 2_000), copy=2 * pl.col("x1") + 1, same=0.1
    )
    exposures = ["x2", "x3", "kind", "copy", "same"]
    scan = rs.scan_exposures(
        data, outcome="flagged", exposures=exposures, predictors=["x1"], **PIE1
    )
    assert scan["df"].to_list() == [1, 1, 2, 0, 0]
    assert scan["p"][3:].is_null().all()
    for row in scan.head(2).iter_rows(named=True):
        refit = fit(data, predictors=["x1", row["exposure"]], **PIE1)
        assert np.log(row["p"]) == pytest.approx(np.log(refit.test(row["exposure"])), rel=0.05)
        assert np.sign(row["z"]) == np.sign(values(refit)[2])


def test_the_scan_holds_its_size_on_sparse_exposures_that_follow_a_confounder():
    data = cohort(3_000)
    chance = expit(data.select("x1").to_numpy() / 2 - 2)
    exposures = sparse.csr_array(np.random.default_rng(1).random((3_000, 600)) < chance)
    scan = rs.scan_exposures(
        data, outcome="flagged", exposures=exposures, predictors=["x1"], **PIE1
    )
    assert scan["statistic"].mean() == pytest.approx(1, abs=0.17)  # Three standard errors.
    assert scan["q"].min() > 0.05


def test_a_saddlepoint_tail_against_the_exact_one():
    """Sixteen flags with unequal weights have 65,536 outcomes, which can all be listed."""
    rng = np.random.default_rng(0)
    weights, chance = rng.normal(size=16), rng.uniform(0.05, 0.2, 16)
    weights /= np.sqrt(weights**2 @ (chance * (1 - chance)))
    flags = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
    sums, mass = (flags - chance) @ weights, np.where(flags, chance, 1 - chance).prod(axis=1)
    for score in 2.5, -3.5, 4.5:  # So short a sum is lumpy; the normal tail is 150 times off.
        found = normal_score(score, weights, chance)
        assert np.sign(found) == np.sign(score)
        assert 2 * ndtr(-abs(found)) == pytest.approx(mass[abs(sums) >= abs(score)].sum(), rel=0.3)


def test_one_flagged_patient_with_a_rare_exposure_is_no_discovery():
    """Two in a hundred are flagged, so that is the chance; the normal tail would say 1e-12."""
    data = cohort(3_000, (-4, 0), 0.85, 0.995).sort("flagged", descending=True)
    first = pl.int_range(3_000) == 0
    site = pl.when(first).then(pl.lit("tiny")).otherwise((pl.int_range(3_000) % 2).cast(pl.String))
    data = data.with_columns(rare=first, site="site " + site, copy="flagged")
    known = {"sensitivity": 0.85, "specificity": 0.995}
    scan = rs.scan_exposures(data, outcome="flagged", exposures=["rare", "site", "copy"], **known)
    assert scan["p"][:2].is_between(0.005, 0.1).all()
    assert scan["p"][2] < 1e-50

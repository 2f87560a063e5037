import importlib.util
import pickle

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import logit

import riskset as rs
from tests.association.cohorts import (
    PIE1,
    assert_is_maximum,
    cohort,
    design,
    fit,
    flag_loglik,
    integrated_loglik,
    values,
)

RANGES = (0.6, 0.95), (0.7, 0.98)
UNIFORM = {
    "sensitivity": rs.priors.uniform(*RANGES[0]),
    "specificity": rs.priors.uniform(*RANGES[1]),
}
lenient = pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")


def test_the_known_answers_on_the_papers_design():
    """From a dense grid that takes none of our short cuts, on this very cohort."""
    result = fit(cohort(), **PIE1, interval="likelihood")
    np.testing.assert_allclose(values(result), [0.105031, 0.671109], atol=2e-6)
    np.testing.assert_allclose(values(result, "se"), [0.190144, 0.091637], rtol=1e-4)
    slope = result.summary().row(1, named=True)
    assert (slope["lower"], slope["upper"]) == pytest.approx((0.5241, 0.9131), abs=1e-4)
    assert values(fit(cohort(), method="naive"))[1] == pytest.approx(0.510072, abs=1e-6)
    known = fit(cohort(), method="fixed", sensitivity=0.85, specificity=0.9)
    assert values(known)[1] == pytest.approx(0.747398, abs=1e-6)


@pytest.fixture(scope="module")
def oracle(test_data):
    path = test_data.parent / "reference" / "pie_oracle.py"
    if not path.exists():
        pytest.skip("there is no reference implementation")
    spec = importlib.util.spec_from_file_location("pie_oracle", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@lenient
@pytest.mark.parametrize(
    ("data", "sensitivity", "specificity"),
    [
        (lambda: cohort(400, (-0.5, 0.8, -0.4), seed=1), *PIE1.values()),
        (lambda: cohort(500, (-1, 0.4), x_sd=1, seed=2), *UNIFORM.values()),
        (lambda: cohort(10_000, (-1, 0.7, -0.3), binary=True), *PIE1.values()),
        (
            lambda: cohort(5_000, (-4, 0.7), 0.8, 0.995, x_sd=1).with_columns(pl.col("x1").round()),
            rs.priors.uniform(0.7, 0.9),
            rs.priors.uniform(0.98, 1),
        ),
    ],
    ids=["two predictors", "weak effect", "binary exposures", "rare outcome"],
)
def test_it_matches_the_reference_implementation(oracle, data, sensitivity, specificity):
    data = data()
    priors = (
        sensitivity.log_density,
        sensitivity.bounds,
        specificity.log_density,
        specificity.bounds,
    )
    coefs, se = oracle.pie(
        data["flagged"].to_numpy(), design(data), *priors, nodes=32 if len(data) < 1e3 else 128
    )
    result = fit(data, sensitivity=sensitivity, specificity=specificity)
    np.testing.assert_allclose(values(result), coefs, atol=1e-5)
    np.testing.assert_allclose(values(result, "se"), se, rtol=2e-4)


def test_pie_maximises_the_integral_written_out():
    data = cohort(300, (0.3, 0.9, -0.5))
    assert_is_maximum(fit(data, **UNIFORM), lambda c: integrated_loglik(data, c, *RANGES, size=24))


def test_likelihood_limits_are_where_the_profile_falls_by_1_92():
    data = cohort(200).with_columns(pl.col("x1") + 3)  # The intercept is then a contrast.
    result = fit(data, **UNIFORM, interval="likelihood")

    def deviance(term, value):
        def loss(other):
            return -integrated_loglik(data, np.insert([other], term, value), *RANGES, size=16)

        top = integrated_loglik(data, values(result), *RANGES, size=16)
        return 2 * (top + minimize_scalar(loss, bounds=(-20, 10), method="bounded").fun)

    for term, row in enumerate(result.summary().iter_rows(named=True)):
        assert deviance(term, row["lower"]) == pytest.approx(3.8415, abs=2e-3)
        assert deviance(term, row["upper"]) == pytest.approx(3.8415, abs=2e-3)
        assert result.test(row["term"], row["upper"]) == pytest.approx(0.05, abs=1e-4)


def test_a_two_by_two_table_by_hand():
    """20% and 45% flagged. Less 10% false alarms, and over 0.7, that is 1/7 and 1/2."""
    data = pl.DataFrame(
        {"x": [0] * 100 + [1] * 100, "flagged": [1] * 20 + [0] * 80 + [1] * 45 + [0] * 55}
    )
    naive = fit(data, method="naive", interval="likelihood").summary()
    assert naive["ratio"][1] == pytest.approx((45 / 55) / (20 / 80))
    assert naive["se"][1] == pytest.approx((1 / 45 + 1 / 55 + 1 / 20 + 1 / 80) ** 0.5, rel=1e-4)
    # R: anova(glm(flagged ~ x, binomial), test = "LRT") gives a deviance of 14.524.
    assert naive["p"][1] == pytest.approx(1.384e-4, rel=1e-3)
    fixed = fit(data, method="fixed", sensitivity=0.8, specificity=0.9)
    np.testing.assert_allclose(values(fixed), [logit(1 / 7), np.log(6)], atol=1e-7)


def test_joint_maximum_likelihood_against_a_general_optimiser():
    data = cohort(1_500, (0, 1.5), seed=3)

    def best_accuracy(coefs):
        def loss(pair):
            return -flag_loglik(data, coefs, *pair).sum()

        return minimize(
            loss, [0.85, 0.9], method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-12}
        )

    result = fit(data, method="joint")
    assert_is_maximum(result, lambda coefs: -best_accuracy(coefs).fun)
    np.testing.assert_allclose(
        result.accuracy["fitted"], best_accuracy(values(result)).x, atol=1e-5
    )


def test_the_penalty_is_per_sd_of_a_measurement_and_per_unit_of_a_flag():
    data = cohort(150, (0, 1, 0.5)).with_columns(pl.col("x2") > 0)
    mean, sd = data["x1"].mean(), data["x1"].std(ddof=0)

    def loglik(c):
        scaled = np.array([(c[0] + mean * c[1]) / 5, c[1] * sd / 2.5, c[2] / 2.5])
        return flag_loglik(data, c, 0.85, 0.9).sum() - scaled @ scaled / 2

    assert_is_maximum(fit(data, sensitivity=0.85, specificity=0.9, penalty=True), loglik)


def test_a_large_cohort_recovers_the_truth_that_the_naive_fit_misses():
    result = fit(cohort(100_000, (-0.5, 1.0, -0.5)), **PIE1)
    assert (np.abs(values(result) - [-0.5, 1.0, -0.5]) < 3 * values(result, "se")).all()
    np.testing.assert_allclose(result.accuracy["fitted"], [0.85, 0.90], atol=0.02)
    assert result.comparison().filter(method="naive")["upper"][1] < 0.6


def test_units_order_and_frame_library_change_nothing():
    data = cohort(600, (0, 1, 0.5))
    result = fit(data, **PIE1)
    moved = data.reverse().with_columns(pl.col("x1") * 1e4 + 2e6).to_pandas()
    other = fit(moved, **PIE1)
    np.testing.assert_allclose(values(other)[1:] * [1e4, 1], values(result)[1:], rtol=1e-6)
    assert pickle.loads(pickle.dumps(result)).comparison().equals(result.comparison())


def test_a_category_is_its_flags():
    data = cohort(900, (0, 1, 0.5))
    level = pl.Series("x2", ["low", "mid", "high"], pl.Enum(["low", "mid", "high"]))
    coded = data.with_columns(level.gather(np.digitize(data["x2"], [-1, 1])))
    flags = coded.select("flagged", "x1", xa=pl.col("x2") == "mid", xb=pl.col("x2") == "high")
    result = fit(coded, **PIE1)
    assert result.terms == ["intercept", "x1", "x2[mid]", "x2[high]"]
    np.testing.assert_allclose(values(result), values(fit(flags, **PIE1)))


def test_measurements_that_are_missing_together_share_a_flag():
    data = cohort(600, (0, 1, 0.5)).with_columns(
        pl.when(pl.int_range(600) > 99).then(pl.col("x1", "x2"))
    )
    assert fit(data, **PIE1, missing="indicator").terms == ["intercept", "x1", "x1[missing]", "x2"]


def test_it_prints_and_plots_beside_the_simpler_fits():
    result = fit(cohort().rename({"x1": "x$1$"}), **PIE1)
    assert result.comparison()["method"].unique(maintain_order=True).to_list() == [
        "naive",
        "fixed",
        "pie",
    ]
    assert repr(result).splitlines()[-1].split()[-2:] == ["1.665", "2.332"]
    point = result.over_accuracy([0.85], [0.9, 0.4]).filter(term="x$1$")
    assert point["estimate"].to_list() == [None, pytest.approx(0.747398, abs=1e-6)]
    ax = result.plot()
    assert [len(line.get_xdata()) for line in ax.lines] == [7, 7, 7, 2, 2]
    assert ax.get_ylabel() == r"Odds ratio, x\$1\$"

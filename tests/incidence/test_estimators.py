import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import riskset as rs
from benchmarks.accuracy import incidence as benchmark
from riskset.incidence import follow_up
from riskset.incidence.logistic import fit_logistic
from riskset.incidence.status import CurrentStatus, Roles
from riskset.simulate.reviews import ReviewedCohort
from tests.incidence import twin

ROLES = {"follow_up": "follow_up", "label": "label", "screen": "screen", "baseline": ["z0"]}
TIMES = np.array([6.0, 9.0, 12.0])
METHODS = ("pooled", "scornet", "ipcw", "weibull", "cox")


def estimate(table, method="pooled", **options):
    defaults = {"times": TIMES, "bootstrap": 3 if method == "cox" else None}
    if method in ("pooled", "scornet"):
        defaults["code_times"] = ["code_time"]
    return rs.reviewed_incidence(table, method=method, **(ROLES | defaults | options))


def columns(table):
    c, y, s = (table[name].to_numpy() for name in ("follow_up", "label", "screen"))
    return c, y.astype(float), s


@pytest.fixture(scope="module")
def cohort():
    return rs.simulate.reviewed_cohort(patients=3000, seed=1)


@pytest.fixture(scope="module")
def reference(test_data):
    table = pl.read_csv(test_data.parent / "reference" / "scornet_reference_input.csv")
    return table.rename({"surrogate": "code_time"})


def test_scornet_matches_the_r_package(reference, test_data):
    """SCORNET 0.1.2 with its default arguments, which give these bandwidths."""
    theirs = pl.read_csv(test_data.parent / "reference" / "scornet_reference_output.csv")
    with pytest.warns(rs.RisksetWarning, match="Few patients"):
        ours = estimate(
            reference, "scornet", times=[0.5, *theirs["time"]], bandwidths=(0.759533, 2.056683)
        )
    assert_allclose(1 - ours.table["estimate"][1:], theirs["survival"], atol=1e-6)


def test_check_values(reference):
    times = np.array([5.0, 10.0, 15.0])
    found = [
        benchmark.paper(ReviewedCohort(reference, 1), times),
        estimate(reference, "scornet", times=times).table,
        estimate(reference, "pooled", times=times).table,
    ]
    wanted = [
        [(0.07393, 0.01108), (0.31684, 0.02394), (0.59646, 0.03362)],
        [(0.07498, 0.01083), (0.33422, 0.02282), (0.60167, 0.03355)],
        [(0.05979, 0.01031), (0.32134, 0.01971), (0.60154, 0.02603)],
    ]
    assert_allclose([table["estimate", "se"].to_numpy() for table in found], wanted, atol=1e-4)


@pytest.mark.parametrize(("method", "setting"), [("scornet", 1), ("pooled", 1), ("pooled", 9)])
def test_against_exact_sums(method, setting):
    """With a category, a score, patients never coded and unequal sampling."""
    table, rng = rs.simulate.reviewed_cohort(setting, 1500, 400).table, np.random.default_rng(0)
    site, rho = rng.integers(3, size=1500), rng.uniform(0.2, 0.9, 1500)
    score = table["status"].to_numpy() + rng.normal(0, 2, 1500)
    table = table.with_columns(site=np.array(list("abc"))[site], rho=rho, score=score)
    options = {"baseline": ["z0", "site"], "surrogates": ["score"], "sampling_probability": "rho"}
    ours = estimate(table, method, bandwidths=(1.2, 4), times=TIMES - 0.5, **options).table

    (c, y, s), code = columns(table), table["code_time"].to_numpy()
    z = np.column_stack([table["z0"], site == 1, site == 2])
    features = np.column_stack([score, np.nan_to_num(c - code), np.isnan(code)])
    if method == "scornet":
        features[:, 1] = np.fmin(c, code)
    exact = [getattr(twin, method)(c, y, s, z, features, rho, t, 1.2, 4) for t in TIMES - 0.5]
    assert_allclose(ours["estimate", "se"].to_numpy(), exact, atol=1e-5)  # The error of binning.


def test_ipcw_without_covariates_is_a_kernel_mean_by_hand():
    """Equal numbers end at each whole time, and only charts at 5 are within the kernel."""
    label = np.full((11, 40), np.nan)
    label[5, :20] = [1] * 5 + [0] * 15
    data = {"end": np.repeat(np.arange(11), 40), "label": label.ravel()}
    found = rs.reviewed_incidence(
        data, follow_up="end", label="label", times=5, method="ipcw", bandwidths=(0.1, 0.1)
    )
    # Each residual is scaled by 1 / (1 - 1/20), which turns the variance's divisor of 20 into 19.
    assert found.table["estimate"][0] == pytest.approx(0.25)
    assert found.table["se"][0] == pytest.approx(np.sqrt(20 * 0.25 * 0.75) / 19)
    assert found.diagnostics.row(0) == pytest.approx((5, 20, 1 / 20))
    assert found.sample.row(0) == (440, 440, 1.0, 20, 5, 0.1, 0.1)


@pytest.mark.parametrize("method", ["weibull", "cox"])
def test_regressions_maximise_their_likelihood(method):
    table = rs.simulate.reviewed_cohort(patients=300, charts=30, seed=2).table
    c, y, s = columns(table)
    jumps_at = np.sort(c[y == 1])
    basis, lower = {
        "weibull": (lambda theta, t: np.exp(theta[0]) * (t / 10) ** theta[1], [None, None]),
        "cox": (lambda jumps, t: (t[:, None] >= jumps_at) @ jumps, [0] * len(jumps_at)),
    }[method]
    exact = twin.proportional_hazards(c, y, s, table[["z0"]].to_numpy(), basis, lower, TIMES)
    # The general optimiser, with numerical gradients, is the less accurate of the two.
    assert_allclose(estimate(table, method).table["estimate"], exact, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_nothing_depends_on_the_time_unit_or_the_order_of_rows(cohort, method):
    days = cohort.table.with_columns(pl.col("follow_up", "code_time") * 365.25).reverse()
    in_years, in_days = (estimate(t, method, times=None).table for t in (cohort.table, days))
    assert_allclose(in_days.with_columns(pl.col("time") / 365.25), in_years, atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_recovers_the_truth(method):
    cohort = rs.simulate.reviewed_cohort(patients=12_000, charts=2000, sensitivity=1)
    found = estimate(cohort.table, method).table
    tolerance = 0.07 if method == "cox" else 0.04  # Three standard errors.
    assert_allclose(found["estimate"], cohort.true_incidence(TIMES), atol=tolerance)


def test_pooled_beats_the_paper_and_targeting_beats_both():
    table = benchmark.accuracy(["paper", "pooled", "targeted"], range(30), patients=4000)
    paper, pooled, targeted = table["rmse"]
    assert targeted < pooled < 0.9 * paper
    assert table["coverage"][1:].min() > 0.92


def test_a_wrong_imputation_model_is_corrected():
    cohort = rs.simulate.reviewed_cohort(8, 100_000, 10_000, sensitivity=1)
    times = np.linspace(5, 15, 11)
    corrected = estimate(cohort.table, times=times)
    flat = estimate(cohort.table, times=times, bandwidths=(corrected.sample["a"][0], 1000))
    errors = [
        abs(fit.table["estimate"] - pl.Series(cohort.true_incidence(times))).mean()
        for fit in (corrected, flat)
    ]
    assert errors[0] < min(0.008, errors[1] / 2)


@pytest.mark.parametrize("method", ["pooled", "scornet", "weibull"])
def test_bootstrap_agrees_with_the_formula(cohort, method):
    plug_in, resampled = (estimate(cohort.table, method, bootstrap=n).table for n in (None, 50))
    assert plug_in["estimate"].equals(resampled["estimate"])
    assert not plug_in["se"].equals(resampled["se"])
    assert (resampled["se"] / plug_in["se"]).mean() == pytest.approx(1, abs=0.25)


def test_bootstrap_follows_its_seed(cohort):
    first, again, other = (
        estimate(cohort.table, bootstrap=3, random_state=seed).table for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_a_data_cut_does_not_shrink_the_follow_up_model():
    table = rs.simulate.reviewed_cohort(9, 20_000).table
    patients = CurrentStatus.read(table, Roles(**ROLES))
    risk = follow_up.FollowUpModel.fit(patients).risk
    assert np.polyfit(patients.baseline[:, 0], np.log(risk), 1)[0] == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("method", ["pooled", "scornet"])
def test_tying_close_times_in_a_large_cohort_changes_little(method, monkeypatch):
    table = rs.simulate.reviewed_cohort(patients=25_000).table
    tied = estimate(table, method).table
    monkeypatch.setattr(follow_up, "_MAX_TIMES", 10**9)
    exact = estimate(table, method).table
    assert 0 < (tied["estimate"] - exact["estimate"]).abs().max() < 1e-4


@pytest.mark.parametrize("method", ["pooled", "scornet"])
def test_coarse_follow_up_is_read_at_its_steps_and_bridged_only_with_a_warning(method):
    """Half of those with 2 units are cases, and so on up to all of those with 4."""
    end = np.repeat([1, 2, 3, 4], 100_000 if method == "pooled" else 2_000)
    rank = np.arange(len(end)) % (len(end) // 4)
    data = {"end": end, "label": np.where(rank < 400, rank < 100 * end, np.nan)}
    roles = {"follow_up": "end", "label": "label", "method": method}
    table = rs.reviewed_incidence(data, **roles).table
    assert table["time"].to_list() == [1, 2, 3, 4]
    assert_allclose(table["estimate"], table["time"] / 4, atol=1e-3)
    with pytest.warns(rs.RisksetWarning, match="steps of 1, and none ends at 1.25, 2.5, 3.7"):
        table = rs.reviewed_incidence(data, times=[1.25, 2, 2.5, 3.7], **roles).table
    assert_allclose(table["estimate"], table["time"] / 4, atol=0.03)


def test_a_wild_estimate_in_the_tail_does_not_drag_the_rest_down(cohort):
    last = cohort.table["follow_up"].max()
    table = cohort.table.with_columns(
        screen=pl.col("screen") & (pl.col("follow_up") < last - 8),
        label=pl.when(pl.col("follow_up") < last - 8).then("label"),
    )
    with pytest.warns(rs.RisksetWarning):
        with_tail = estimate(table, times=[*TIMES, last]).table
    assert_allclose(with_tail["estimate"][:3], estimate(table).table["estimate"], atol=0.01)


def test_separated_labels_give_a_finite_fit():
    x = np.column_stack([np.ones(40), np.linspace(-2, 2, 40)])
    label = 1.0 * (x[:, 1] > 0)
    fits = fit_logistic(x, label, np.vstack([np.ones(40), label]) / 40, 1e-9)
    assert_allclose(fits.fitted[0], label, atol=1e-3)
    assert np.isfinite(fits.left_out).all()


@pytest.mark.parametrize("method", METHODS)
def test_constant_and_collinear_covariates_do_no_harm(cohort, method):
    table = cohort.table.with_columns(twice=2 * pl.col("z0"), one=1)
    found = estimate(table, method, baseline=["z0", "twice", "one"]).table
    # Under pooled's ridge a repeated column is shrunk a little less.
    assert_allclose(found, estimate(table, method).table, atol=2e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore::riskset.RisksetWarning")
def test_small_cohorts_give_ordered_limits_and_a_rising_pooled_curve(seed):
    table = rs.simulate.reviewed_cohort(4 + seed, 200, 30, seed=seed).table
    for method in reversed(METHODS):
        curve = estimate(table, method, times=np.linspace(0.5, 14, 20)).table
        bounds = curve.select(pl.lit(0.0), "lower", "estimate", "upper", one=1.0).to_numpy()
        assert (np.diff(bounds) >= 0).all()
    assert curve["estimate"].is_sorted()

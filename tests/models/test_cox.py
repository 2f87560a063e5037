"""Cox's numbers: by hand, against R, and one problem stated two ways."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import riskset as rs
from riskset.core.risksets import TIES, RiskSets
from riskset.models.cox import maximise
from riskset.models.cox.derivatives import information, score_residuals
from riskset.models.cox.matrix import Matrix
from tests.curves.classic import awkward
from tests.models.cox_tables import FIXED, FRAME, cohort

LATE_Y = rs.outcome(FIXED.time, FIXED.event == 1, FIXED.entry)
SIX_X = pl.DataFrame({"x": [1, 1, 1, 0, 0, 0]})
SIX_Y = rs.outcome([1, 1, 6, 6, 8, 9], [1, 0, 1, 1, 0, 1])


def test_six_patients_with_breslow_ties_by_hand():
    # The likelihood is r² / ((3r + 3)(r + 3)²), whose maximum solves r² - 3r - 6 = 0.
    r = (3 + np.sqrt(33)) / 2
    model = rs.Cox("breslow").fit(SIX_X, SIX_Y)
    assert model.coef_ == pytest.approx([np.log(r)])
    assert model.loglik_ == pytest.approx(np.log(r**2 / ((3 * r + 3) * (r + 3) ** 2)))
    assert model.loglik_null_ == pytest.approx(-np.log(6 * 16))
    assert model.score_test_ == pytest.approx(1 / (5 / 8))
    assert model.covariance_[0, 0] == pytest.approx(1 / (r / (r + 1) ** 2 + 6 * r / (r + 3) ** 2))
    hazard = np.cumsum([1 / (3 * r + 3), 2 / (r + 3), 1])
    assert_allclose(model.baseline_hazard("zero")["cumulative_hazard"], hazard)
    assert_allclose(model.baseline_hazard("means")["cumulative_hazard"], hazard * r**0.5)
    expected = hazard[[0, 0, 1, 1, 1, 2]] * [r, r, r, 1, 1, 1]
    assert_allclose(model.residuals()["martingale"], SIX_Y["event"] - expected)


def test_six_patients_with_efron_ties_by_hand():
    model = rs.Cox().fit(SIX_X, SIX_Y)
    r = np.exp(model.coef_[0])
    assert model.coef_ == pytest.approx([1.676857])
    hazard = np.cumsum([1 / (3 * r + 3), 1 / (r + 3) + 2 / (r + 5), 1])
    assert_allclose(model.predict_survival(SIX_X[:1], [1, 6, 9])[0], np.exp(-r * hazard))


def test_breslow_baseline_has_weights_above_and_below_the_line():
    model = rs.Cox("breslow").fit(SIX_X, SIX_Y, [2, 1, 3, 0.5, 1, 4])
    r = np.exp(model.coef_[0])
    jumps = [2 / (6 * r + 5.5), 3.5 / (3 * r + 5.5), 4 / 4]
    assert_allclose(model.baseline_hazard("zero")["cumulative_hazard"], np.cumsum(jumps))


@pytest.fixture(scope="module")
def everything():
    """coxph(Surv(entry, time, event == 1) ~ risk + factor(g) + strata(s), d, weights = w,
    cluster = i %% 20)"""
    model = rs.Cox(strata="s", formula="risk + C(g)")
    return model.fit(FRAME, LATE_Y, FIXED.w, clusters=np.arange(1, 151) % 20)


def test_weights_strata_entry_and_clusters_match_r(everything):
    assert_allclose(everything.coef_, [4.52122497, 0.143501925, 0.450126114], 1e-6)
    assert_allclose(everything.summary()["se"], [0.730435193, 0.349789454, 0.304744823], 1e-6)
    model_se = everything.model_covariance_.diagonal() ** 0.5
    assert_allclose(model_se, [1.16108726, 0.334625082, 0.342073284], 1e-6)
    fitted = everything.loglik_null_, everything.loglik_, everything.score_test_
    assert_allclose(fitted, [-184.435299, -175.969775, 17.1068538], 1e-6)


@pytest.mark.parametrize(
    ("kind", "theirs"),
    [  # residuals(fit, kind)[c(1, 4, 8, 9)], of the first column if there are several
        ("martingale", [0.881530294, 0.912647688, -0.256601264, 0.787430904]),
        ("deviance", [1.58213002, 1.74651544, -0.716381552, 1.23374007]),
        ("score", [-0.00325734448, 0.0459036166, -0.0503027502, -0.0533465531]),
        ("dfbeta", [0.00529273929, 0.111324469, -0.0888937314, -0.0916371543]),
    ],
)
def test_residuals_match_r(everything, kind, theirs):
    assert_allclose(everything.residuals(kind).to_series()[[0, 3, 7, 8]], theirs, 2e-6)


def test_schoenfeld_residuals_match_r(everything):
    table = everything.residuals("schoenfeld")
    assert_allclose(table["(time)"], FIXED.time[table["(row)"]])
    values = table[list(everything.terms_)].to_numpy()
    # colSums(residuals(fit, "schoenfeld", weighted = FALSE)^2)
    assert_allclose((values**2).sum(axis=0), [0.590084176, 9.26575286, 9.30293752], 1e-6)
    assert_allclose(FIXED.w[table["(row)"]] @ values, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("transform", "theirs"),
    [  # cox.zph(fit, transform)
        ("km", [5.57717627, 1.73824442, 6.78857722]),
        ("rank", [4.52032128, 2.59176198, 6.7084783]),
        ("identity", [4.66404381, 2.58271153, 6.83919118]),
        ("log", [2.87786189, 3.69520277, 6.64751194]),
    ],
)
def test_ph_test_matches_r_and_joins_the_levels_of_a_category(everything, transform, theirs):
    counted = clone(everything).set_params(robust=False).fit(FRAME, LATE_Y, FIXED.w)
    table = counted.ph_test(transform)
    assert table["term", "df"].rows() == [("risk", 1), ("g", 2), ("GLOBAL", 3)]
    assert_allclose(table["statistic"], theirs, 1e-6)


def test_risks_with_a_competing_cause_match_r():
    # survfit(coxph(Surv(time, factor(event)) ~ risk + g, d, id = i, ties = "breslow"), d[1:2, ])
    model = rs.Cox("breslow", cause=1).fit(FRAME["risk", "g"], rs.outcome(FIXED.time, FIXED.event))
    assert_allclose(model.predict_survival(FRAME[:2], 15)[:, 0], [0.58212824, 0.448999494], 1e-6)
    theirs = [[0.202787639, 0.268870141], [0.215084122, 0.282130364]]
    assert_allclose(model.predict_incidence(FRAME[:2], 15)[:, :, 0], theirs, 1e-6)


@pytest.mark.parametrize("ties", TIES)
def test_derivatives_match_finite_differences(ties):
    y, _, weights = awkward(3, late=True)
    matrix, coef = np.random.default_rng(0).normal(size=(60, 3)), np.array([0.3, -0.5, 0.1])
    matrix[:, 1], strata = matrix[:, 1] > 0.5, np.arange(60) % 2
    sets, h = RiskSets(y, 1, weights, strata, ties), 1e-5

    def score(coef, sets=sets):
        return sets.evaluate(matrix @ coef).gradient @ matrix

    fit = sets.evaluate(matrix @ coef)
    slopes = [(score(coef - d) - score(coef + d)) / (2 * h) for d in h * np.eye(3)]
    stored = Matrix(matrix.T, 3, weights)
    assert_allclose(information(stored, sets, fit), slopes, 1e-7)
    shares = np.array(list(score_residuals(stored, sets, fit)))
    assert_allclose(shares.sum(axis=1), score(coef))
    if ties == "breslow":  # Only here is a residual exactly the score's slope by the log weight.
        for row in range(10):
            nudged = RiskSets(y, 1, weights * (1 + h * (np.arange(60) == row)), strata, ties)
            assert_allclose(shares[:, row], (score(coef, nudged) - score(coef)) / h, atol=1e-4)


@pytest.mark.parametrize("kinds", ["", "f", "n", "fnffcnf"])
def test_the_stored_matrix_acts_as_the_array(kinds):
    rng, n = np.random.default_rng(0), 5000
    makers = {"n": lambda u: u, "f": lambda u: u < 0.3, "c": lambda u: u < 0.9}
    array = np.reshape([1.0 * makers[kind](rng.random(n)) for kind in kinds], (len(kinds), n)).T
    weights, coef = rng.random(n), rng.normal(size=len(kinds))
    matrix = Matrix(array.T, len(kinds), weights)
    assert_allclose(matrix.means, weights @ array / weights.sum())
    array = array - matrix.offsets
    assert_allclose(matrix @ coef, array @ coef, atol=1e-12)
    assert_allclose(weights**2 @ matrix, weights**2 @ array)
    assert_allclose(matrix.gram(weights), array.T * weights @ array)
    assert_allclose(np.ravel(list(matrix.columns())), array.T.ravel())


def test_follow_up_cut_into_intervals_gives_the_same_fit():
    X, y = cohort()
    cut = y["time"] / 2
    halves = rs.outcome(
        np.r_[cut, y["time"]], np.r_[0 * cut, y["event"]], entry=np.r_[0 * cut, cut]
    )
    whole = rs.Cox(robust=True).fit(X, y)
    split = rs.Cox().fit(pl.concat([X, X]), halves, groups=np.tile(np.arange(300), 2))
    assert_allclose(split.coef_, whole.coef_)
    assert_allclose(split.covariance_, whole.covariance_, 1e-6)
    assert_allclose(split.predict_risk(X, [20, 90]), whole.predict_risk(X, [20, 90]))


def test_weights_that_count_patients_equal_repeated_rows():
    X, y = cohort()
    counts = np.arange(300) % 3
    rows = np.repeat(np.arange(300), counts)
    weighted = rs.Cox("breslow", robust=False).fit(X, y, counts)
    repeated = rs.Cox("breslow").fit(X[rows], y[rows])
    assert_allclose(weighted.summary().drop("term"), repeated.summary().drop("term"), 1e-5)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_sampling_weights_get_robust_errors_whatever_their_scale(scale):
    X, y = cohort()
    weights = 1.0 + np.arange(300) % 3
    plain, scaled = (rs.Cox().fit(X, y, factor * weights) for factor in (1, scale))
    assert plain.robust_
    assert_allclose(scaled.covariance_, plain.covariance_, 1e-6)


def test_ph_test_keeps_its_level_under_sampling_weights():
    weights = np.where(np.arange(300) % 3, 20.0, 90.0)
    tests = [rs.Cox().fit(*cohort(seed=seed), weights).ph_test()[-1] for seed in range(60)]
    # Chi-squared on 2 df has mean 2; from the information, the mean would be over 100.
    assert pl.concat(tests)["statistic"].mean() == pytest.approx(2, abs=0.7)


def test_a_stratified_model_is_scored_within_strata(everything):
    matrix = everything.design_matrix(FRAME)
    assert_allclose(everything.predict(FRAME), (matrix - everything.means_) @ everything.coef_)
    within = rs.concordance(LATE_Y, everything.predict(FRAME), strata=FIXED.s)
    assert everything.score(FRAME, LATE_Y) == within.estimate


def test_strata_without_terms_give_each_its_nelson_aalen_curve():
    X, y = cohort()
    model = rs.Cox("breslow", strata="male").fit(X[["male"]], y)
    men = (X["male"] == 1).to_numpy()
    hazard = rs.nelson_aalen(y[men]).at([30, 90])["estimate"]
    assert_allclose(model.predict_survival({"male": [1]}, [30, 90])[0], np.exp(-hazard))
    assert model.summary().is_empty()


def test_matched_pairs_give_the_ratio_of_discordant_pairs():
    pairs = np.arange(3000)
    exposed_first = pairs % 3 > 0
    X = pl.DataFrame({"pair": np.tile(pairs, 2), "exposed": np.r_[exposed_first, ~exposed_first]})
    y = rs.outcome(np.repeat([1, 2], 3000), np.repeat([1, 0], 3000))
    assert rs.Cox(strata="pair").fit(X, y).summary()["ratio"][0] == pytest.approx(2)


def test_a_wide_fit_with_strong_effects_reaches_the_optimum():
    rng = np.random.default_rng(0)
    matrix = np.asfortranarray(rng.normal(size=(1500, 60)) + rng.normal(size=(1500, 1)))
    y = rs.outcome(rng.exponential(np.exp(-matrix @ rng.normal(0, 0.5, 60))), np.ones(1500))
    sets = RiskSets(y)
    solution = maximise(matrix, sets)
    assert solution.converged
    assert not solution.unbounded.any()
    assert_allclose(solution.likelihood.gradient @ matrix, 0, atol=1e-6)
    exact = information(Matrix(matrix.T, 60, sets.weights), sets, solution.likelihood)
    assert_allclose(
        solution.likelihood.log_hazard, sets.evaluate(matrix @ solution.coef).log_hazard
    )
    assert_allclose(solution.covariance @ exact, np.eye(60), atol=1e-5)


def test_ridge_maximises_its_stated_objective():
    X, y = cohort()
    model = rs.Cox(ridge=20).fit(X, y)
    score = RiskSets(y).evaluate(model.predict(X)).gradient @ X.to_numpy()
    assert_allclose(score, 20 * model.coef_ * [X["age"].var(ddof=0), 1])


def test_summary_columns_and_print_out():
    model = rs.Cox(cause=1).fit(*cohort(causes=2))
    row = model.summary(level=0.9).row(0, named=True)
    assert " ".join(row) == "term estimate se lower upper p ratio ratio_lower ratio_upper"
    assert row["ratio_upper"] == pytest.approx(np.exp(row["estimate"] + 1.6448536 * row["se"]))
    assert f"300 rows, {model.n_events_} events of cause 1" in str(model)
    assert "<table" in model._repr_mimebundle_()["text/html"]
    assert str(rs.Cox()) == "Cox()"

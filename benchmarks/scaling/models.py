"""Fitting, predicting, explaining and comparing."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import riskset as rs
from benchmarks.scaling.steps import ALL, HORIZON, TIED, TIES, TIMES, WARM_UP, call, table


def model(estimator, X="X", y="y"):
    def steps(n, kind):
        d = vars(table(n, kind))
        yield call(estimator.fit, d[X], d[y])
        yield call(estimator.predict_risk, d[X], TIMES)

    return steps


def cox_designs(n, kind):
    """Many strata, many levels, a formula, and eight causes."""
    d, rng = table(n, kind), np.random.default_rng(0)
    X = d.X.with_columns(
        pair=np.arange(n) // 2,
        site=pl.Series(rng.integers(0, min(n // 50, 200), n)).cast(pl.String).cast(pl.Categorical),
    )
    many = rs.outcome(d.y["time"], d.y["event"] * rng.integers(1, 9, n))
    for name, cox, rows, y in [
        ("pairs", rs.Cox(strata="pair"), X.drop("site"), d.y),
        ("200 levels", rs.Cox(), X.drop("pair"), d.y),
        ("formula", rs.Cox(formula="ns(age, df=4) * sex + bs(lab_000, df=5) + lab_001"), X, d.y),
        ("8 causes", rs.Cox(cause=1), d.X, many),
    ]:
        yield f"fit, {name}", partial(cox.fit, rows, y)
        yield f"predict_risk, {name}", partial(cox.predict_risk, rows, TIMES)


def cox_residuals(n, kind):
    d = table(n, kind)
    cox = rs.Cox().fit(d.X, d.y)
    for residual in "martingale", "score", "schoenfeld":
        yield residual, partial(cox.residuals, residual)
    yield call(cox.baseline_hazard)
    yield "robust fit", partial(rs.Cox(robust=True).fit, d.X, d.y)


def diagnostics(n, kind):
    d = table(n, kind)
    cox = rs.Cox().fit(d.X, d.y)
    yield call(cox.residuals, "dfbeta")
    yield call(cox.ph_test)
    yield call(rs.cox_effect, cox, d.X, "age")
    yield call(rs.partial_dependence, cox, d.X, "age", HORIZON)
    yield call(rs.permutation_importance, cox, d.X, d.y)
    yield call(rs.missingness_curves, d.gaps, d.y, "lab_000")
    with tempfile.TemporaryDirectory() as folder:
        yield call(rs.save, cox, Path(folder, "cox.riskset"))
        yield call(rs.load, Path(folder, "cox.riskset"))


def forest(n, kind):
    """What `model` leaves out. Out-of-bag scores are worked out in `fit`."""
    d = table(n, kind)
    trees = rs.SurvivalForest(20).fit(d.X, d.y)
    yield call(trees.predict, d.X)
    yield "predict_risk, 100 times", partial(trees.predict_risk, d.X, np.linspace(0, HORIZON, 100))
    yield call(rs.permutation_importance, trees, d.X, d.y)
    yield "fit, two causes", partial(rs.SurvivalForest(20, cause=1).fit, d.X, d.causes)


def wide_codes(n, _):
    """Two thousand sparse flags, ten a patient."""
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, 2_000), density=0.005, format="csr", rng=rng).sign()
    onset, end = rng.exponential(np.exp(-X[:, :100].sum(axis=1))), rng.uniform(0, 0.5, n)
    y = rs.outcome(np.minimum(onset, end), onset <= end)
    for name, each in {"CoxNet": rs.CoxNet(), "forest": rs.SurvivalForest(20)}.items():
        yield f"{name} fit", partial(each.fit, X, y)
        yield f"{name} predict_risk", partial(each.predict_risk, X, 0.25)


def imputer(n, _):
    d = table(n, "tied")
    chained = rs.ChainedImputer(n_imputations=1)
    yield call(chained.fit, d.gaps, outcome=d.y)
    yield call(chained.transform, d.gaps)


def pooling(n, _):
    d = table(n, "tied")
    chained = rs.ChainedImputer(2, 2)
    yield call(chained.fit_imputations, d.gaps, outcome=d.y)
    yield call(rs.pool, [rs.Cox().fit(each, d.y) for each in chained.imputations(d.gaps)])
    yield call(chained.fit(d.gaps).imputations, d.gaps)
    yield "Discretizer", partial(rs.Discretizer().fit_transform, d.gaps)


def selection(n, kind):
    d = table(n, kind)
    yield call(rs.coxnet_path, d.X, d.y)
    yield call(rs.rank_variables, d.X, d.y)
    yield call(rs.compare, {"cox": rs.Cox()}, d.X, d.y, horizon=HORIZON, split="random")


def comparisons(n, kind):
    d = table(n, kind)
    models, sites = {"cox": rs.Cox(cause=1)}, np.arange(n) % 5
    yield call(rs.split_by_time, np.arange(n) % 3650)
    yield call(rs.split_by_site, sites)
    options = {"horizon": HORIZON, "n_jobs": 1}
    by_site = rs.split_by_site(sites)
    yield "compare, by site", partial(rs.compare, models, d.X, d.causes, split=by_site, **options)
    found = rs.compare(models, d.X, d.y, split="random", **options)
    for method in found.differences, found.calibration, found.decision_curve, found.importance:
        yield call(method)
    for by in "completeness", "importance":
        yield f"rank by {by}", partial(rs.rank_variables, d.X, d.y, by)


def lstm(n, _):
    past = rs.simulate.visit_sequences(n, visits=4, codes_per_visit=2, codes=50)
    truth = rs.simulate.sequence_outcomes(past, "codes")
    X, y, network = truth.sequences, truth.y, rs.SurvivalLSTM(max_epochs=1, device="cpu")
    yield call(network.fit, X, y)
    yield call(network.predict_risk, X, [365])
    yield call(rs.evaluate_landmarks, network, X, y, landmarks=[0], horizon=365, n_resamples=20)


def sequences(n, _):
    options = {"visits": 4, "codes_per_visit": 2, "codes": 50, "through": 365}
    yield call(rs.simulate.visit_sequences, n, **options)
    past = rs.simulate.visit_sequences(n, **options)
    yield call(rs.simulate.sequence_outcomes, past, "codes")
    truth = rs.simulate.sequence_outcomes(past, "codes")
    X, y = truth.sequences, truth.y
    yield call(rs.VisitSequences.from_frames, X.patients, X.to_frame(), through=365)
    yield call(X.landmark, y, [0, 180])
    yield call(X.code_counts)
    network = rs.SurvivalLSTM(max_epochs=1, device="cpu").fit(X[:WARM_UP], y[:WARM_UP])
    # Each code or visit costs a prediction, so these take a tenth of the patients.
    yield "attribute, a tenth", partial(network.attribute, X[::10], 365)
    yield "risk_by_visit, a tenth", partial(network.risk_by_visit, X[::10], 365)


BINNED = rs.SurvivalPipeline([("bins", rs.Discretizer()), ("cox", rs.Cox())])
JOBS = {
    "AgeCurves": (model(rs.AgeCurves()), TIES),
    "Cox": (model(rs.Cox()), ALL),
    "Cox, two causes": (model(rs.Cox(cause=1), y="causes"), TIES),
    "FineGray": (model(rs.FineGray(), y="causes"), TIES),
    "CoxNet": (model(rs.CoxNet(cv=3, n_jobs=1)), ALL),
    "SurvivalForest": (model(rs.SurvivalForest(5, n_jobs=1)), ALL),
    "SurvivalBoost": (model(rs.SurvivalBoost(20, n_jobs=1)), ALL),
    "AutoSurvival": (model(rs.AutoSurvival(n_jobs=1)), TIED),
    "Discretizer and Cox": (model(BINNED, X="gaps"), TIED),
    "ImputedCox": (model(rs.ImputedCox(rs.ChainedImputer(n_imputations=2)), X="gaps"), TIED),
    "SelectedModel": (model(rs.SelectedModel(rs.Cox(), n_variables=[5, 10])), TIED),
    "TunedModel": (model(rs.TunedModel(rs.Cox(), {"ridge": [0, 1]})), TIED),
    "cox designs": (cox_designs, TIES),
    "cox residuals": (cox_residuals, TIES),
    "diagnostics": (diagnostics, TIES),
    "forest": (forest, TIED),
    "wide codes": (wide_codes, TIED),
    "imputer": (imputer, TIED),
    "pooling": (pooling, TIED),
    "selection": (selection, TIES),
    "comparisons": (comparisons, TIED),
    "lstm": (lstm, TIED),
    "sequences": (sequences, TIED),
}

"""Warm calls on 500 rows, against lifelines and scikit-survival at like settings.

Each contender runs every job in one process, since starting it takes longer than the jobs. The
headline seconds are the total of the jobs that all have, and the lines below list every job. Wider
tables time only the models, and the widest has too few rows for plain Cox.
"""

from functools import partial

import numpy as np
import polars as pl

import riskset as rs
from benchmarks import inputs
from benchmarks.race import Race
from benchmarks.timing import best_time

HORIZON = 1826
TIMES = [365, 730, HORIZON]
TREES, LEAF, DEPTH, PENALTY = 100, 15, 3, 0.05
JOBS = (
    "Kaplan-Meier",
    "log-rank",
    "Cox fit",
    "Cox score",
    "Cox curves",
    "concordance",
    "Uno's concordance",
    "Brier score",
    "AUC",
    "elastic-net path",
    "elastic-net fit",
    "elastic-net score",
    "forest fit",
    "forest score",
    "forest curves",
    "boosting fit",
    "boosting score",
    "boosting curves",
)
COX = ("Cox fit", "Cox score", "Cox curves")
WIDE = ("elastic-net fit", "elastic-net score", "forest score", "boosting score")
# By the number of columns: the jobs that are timed, and those in the headline.
PLANS = {16: (JOBS, JOBS[:6]), 100: (COX + WIDE, COX), 1000: (WIDE, WIDE)}


def write_input(width, form, folder, seed, scale):
    if width == 16:
        table = inputs.wide(seed, scale * 500 / 82_000, labs=6, codes=6)
    else:  # `smoking` becomes two columns.
        table = rs.simulate.wide_cohort(round(scale * 500), width - 1, seed)
    inputs.numeric(table).fill_null(strategy="mean").write_csv(folder / f"{form}.csv")


def read(folder):
    """Predictors as a pandas frame or an array, then times, events, two groups and risks."""
    (file,) = folder.glob("*.csv")
    table = pl.read_csv(file)
    time, event, sex, score = (table[c].to_numpy() for c in ("time", "event", "sex", "true_risk"))
    X = inputs.predictors(table).cast(pl.Float64)
    X = X.to_pandas() if file.stem == "pandas" else X.to_numpy(order="c")
    return X, time.astype(float), event == 1, sex, 1 / (1 + np.exp(2 - score))


def each_timed(X, calls):
    """The call for the race. It gives each job's own time, or NaN where there is no such job."""
    timed, shared = PLANS[X.shape[1]]
    seconds = dict.fromkeys(JOBS, np.nan)
    for job, call in calls.items():
        if job in timed or job in ("forest fit", "boosting fit"):
            call()  # Compiling could use up a job's repeats.
        if job in timed:
            seconds[job] = best_time(call, runs=50, budget=1.0)[0]

    def run():
        for job in shared:
            calls[job]()
        return list(seconds.values())

    return run


def ours(folder):
    X, time, event, sex, risk = read(folder)
    y, cox = rs.outcome(time, event), rs.Cox()
    net = rs.CoxNet(1.0, PENALTY)
    forest = rs.SurvivalForest(TREES, LEAF, "sqrt", n_jobs=1)
    boost = rs.SurvivalBoost(TREES, 0.1, DEPTH, n_jobs=1)
    return each_timed(
        X,
        {
            "Kaplan-Meier": lambda: rs.kaplan_meier(rs.outcome(time, event)).table,
            "log-rank": lambda: rs.logrank(rs.outcome(time, event), sex),
            "Cox fit": partial(cox.fit, X, y),
            "Cox score": partial(cox.predict, X),
            "Cox curves": partial(cox.predict_survival, X, TIMES),
            "concordance": partial(rs.concordance, y, risk),
            "Uno's concordance": partial(rs.uno_concordance, y, risk, HORIZON),
            "Brier score": partial(rs.brier_score, y, risk, HORIZON),
            "AUC": partial(rs.time_dependent_auc, y, risk, HORIZON),
            "elastic-net path": partial(rs.coxnet_path, X, y, 0.9),
            "elastic-net fit": partial(net.fit, X, y),
            "elastic-net score": partial(net.predict, X),
            "forest fit": partial(forest.fit, X, y),
            "forest score": partial(forest.predict, X),
            "forest curves": partial(forest.predict_survival, X, TIMES),
            "boosting fit": partial(boost.fit, X, y),
            "boosting score": partial(boost.predict, X),
            "boosting curves": partial(boost.predict_survival, X, TIMES),
        },
    )


def lifelines(folder):
    from lifelines import CoxPHFitter, KaplanMeierFitter, statistics, utils

    X, time, event, sex, risk = read(folder)
    cox = CoxPHFitter()
    return each_timed(
        X,
        {
            "Kaplan-Meier": partial(KaplanMeierFitter().fit, time, event),
            "log-rank": partial(statistics.multivariate_logrank_test, time, sex, event),
            "Cox fit": partial(cox.fit, X.assign(time=time, event=event), "time", "event"),
            "Cox score": lambda: cox.predict_log_partial_hazard(X),
            "Cox curves": lambda: cox.predict_survival_function(X, TIMES),
            "concordance": partial(utils.concordance_index, time, -risk, event),
        },
    )


def scikit_survival(folder):
    from sksurv import compare, ensemble, linear_model, metrics, nonparametric, util

    X, time, event, sex, risk = read(folder)
    y, cox = util.Surv.from_arrays(event, time), linear_model.CoxPHSurvivalAnalysis(ties="efron")
    path = linear_model.CoxnetSurvivalAnalysis(l1_ratio=0.9, normalize=True)
    alpha = PENALTY / np.sqrt(len(X))  # It scales columns to length 1, not to variance 1.
    like_ours = {"normalize": True, "fit_baseline_model": True}  # CoxNet always has curves.
    net = linear_model.CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=[alpha], **like_ours)
    forest = ensemble.RandomSurvivalForest(TREES, min_samples_leaf=LEAF, random_state=0)
    boost = ensemble.GradientBoostingSurvivalAnalysis(
        n_estimators=TREES, max_depth=DEPTH, subsample=0.5, max_features=0.5, random_state=0
    )
    kaplan_meier = nonparametric.kaplan_meier_estimator
    return each_timed(
        X,
        {
            "Kaplan-Meier": partial(kaplan_meier, event, time, conf_type="log-log"),
            "log-rank": partial(compare.compare_survival, y, sex),
            "Cox fit": partial(cox.fit, X, y),
            "Cox score": partial(cox.predict, X),
            "Cox curves": partial(cox.predict_survival_function, X, return_array=True),
            "concordance": partial(metrics.concordance_index_censored, event, time, risk),
            "Uno's concordance": partial(metrics.concordance_index_ipcw, y, y, risk, HORIZON),
            "Brier score": partial(metrics.brier_score, y, y, 1 - risk, HORIZON),
            "AUC": partial(metrics.cumulative_dynamic_auc, y, y, risk, HORIZON),
            "elastic-net path": partial(path.fit, X, y),
            "elastic-net fit": partial(net.fit, X, y),
            "elastic-net score": partial(net.predict, X),
            "forest fit": partial(forest.fit, X, y),
            "forest score": partial(forest.predict, X),
            "forest curves": partial(forest.predict_survival_function, X, return_array=True),
            "boosting fit": partial(boost.fit, X, y),
            "boosting score": partial(boost.predict, X),
            "boosting curves": partial(boost.predict_survival_function, X, return_array=True),
        },
    )


def job_by_job(ours, theirs):
    return "job by job:" + "".join(
        f"\n    {job:<20}{1e3 * own:8.2f} ms against {1e3 * other:8.2f} ms{other / own:8.1f}x"
        for job, own, other in zip(JOBS, ours, theirs, strict=True)
        if not np.isnan(other)
    )


PEERS = {"lifelines": lifelines, "scikit-survival": scikit_survival}
RACES = [
    Race(
        f"Small table, 500 x {width:,}, {form}",
        partial(write_input, width, form),
        ours,
        PEERS if form == "pandas" and width < 500 else {"scikit-survival": scikit_survival},
        agreement=job_by_job,
    )
    for width in PLANS
    for form in ("pandas", "NumPy")
]

"""Warm calls on 500 rows, against lifelines and scikit-survival at like settings.

Each contender runs every job in one process, since starting it takes longer than the jobs. The
headline seconds are the total of the jobs that all three have, and the lines below list every job.
"""

from functools import partial

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.race import Race
from benchmarks.timing import best_time

HORIZON = 1826
TIMES = [365, 730, HORIZON]
TREES, LEAF, DEPTH = 100, 15, 3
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
    "forest fit",
    "forest curves",
    "boosting fit",
    "boosting curves",
)
SHARED = JOBS[:6]


def write_input(folder, seed, scale):
    table = inputs.wide(seed, scale * 500 / 82_000, labs=6, codes=6, fill=True)
    inputs.numeric(table).write_csv(folder / "rows.csv")


def read(folder):
    """Predictors as a pandas frame, then times, events, two groups and predicted risks."""
    table = pl.read_csv(folder / "rows.csv")
    time, event, sex, score = (table[c].to_numpy() for c in ("time", "event", "sex", "true_risk"))
    X = inputs.predictors(table).cast(pl.Float64).to_pandas()
    return X, time.astype(float), event == 1, sex, 1 / (1 + np.exp(2 - score))


def each_timed(calls):
    """The call for the race. It gives each job's own time, or NaN where there is no such job."""
    for call in calls.values():  # Compiling could use up a job's repeats.
        call()
    seconds = [best_time(calls[job])[0] if job in calls else np.nan for job in JOBS]

    def run():
        for job in SHARED:
            calls[job]()
        return seconds

    return run


def ours(folder):
    import riskset as rs

    X, time, event, sex, risk = read(folder)
    y, cox = rs.outcome(time, event), rs.Cox()
    forest = rs.SurvivalForest(TREES, LEAF, "sqrt", n_jobs=1)
    boost = rs.SurvivalBoost(TREES, 0.1, DEPTH, n_jobs=1)
    return each_timed(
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
            "forest fit": partial(forest.fit, X, y),
            "forest curves": partial(forest.predict_survival, X, TIMES),
            "boosting fit": partial(boost.fit, X, y),
            "boosting curves": partial(boost.predict_survival, X, TIMES),
        }
    )


def lifelines(folder):
    from lifelines import CoxPHFitter, KaplanMeierFitter, statistics, utils

    X, time, event, sex, risk = read(folder)
    cox = CoxPHFitter()
    return each_timed(
        {
            "Kaplan-Meier": partial(KaplanMeierFitter().fit, time, event),
            "log-rank": partial(statistics.multivariate_logrank_test, time, sex, event),
            "Cox fit": partial(cox.fit, X.assign(time=time, event=event), "time", "event"),
            "Cox score": lambda: cox.predict_log_partial_hazard(X),
            "Cox curves": lambda: cox.predict_survival_function(X, TIMES),
            "concordance": partial(utils.concordance_index, time, -risk, event),
        }
    )


def scikit_survival(folder):
    from sksurv import compare, ensemble, linear_model, metrics, nonparametric, util

    X, time, event, sex, risk = read(folder)
    y, cox = util.Surv.from_arrays(event, time), linear_model.CoxPHSurvivalAnalysis(ties="efron")
    net = linear_model.CoxnetSurvivalAnalysis(l1_ratio=0.9, normalize=True)
    forest = ensemble.RandomSurvivalForest(TREES, min_samples_leaf=LEAF, random_state=0)
    boost = ensemble.GradientBoostingSurvivalAnalysis(
        n_estimators=TREES, max_depth=DEPTH, subsample=0.5, max_features=0.5, random_state=0
    )
    kaplan_meier = nonparametric.kaplan_meier_estimator
    return each_timed(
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
            "elastic-net path": partial(net.fit, X, y),
            "forest fit": partial(forest.fit, X, y),
            "forest curves": partial(forest.predict_survival_function, X, return_array=True),
            "boosting fit": partial(boost.fit, X, y),
            "boosting curves": partial(boost.predict_survival_function, X, return_array=True),
        }
    )


def job_by_job(ours, theirs):
    return "job by job:" + "".join(
        f"\n    {job:<20}{1e3 * own:8.2f} ms against {1e3 * other:8.2f} ms{other / own:8.1f}x"
        for job, own, other in zip(JOBS, ours, theirs, strict=True)
        if not np.isnan(other)
    )


PEERS = {"lifelines": lifelines, "scikit-survival": scikit_survival}
RACES = [Race("Small table, 500 x 16", write_input, ours, PEERS, agreement=job_by_job)]

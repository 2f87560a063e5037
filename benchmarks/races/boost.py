"""Default boosting, against xgboost stopped early on a fifth of the training rows."""

from functools import partial

import numpy as np

import riskset as rs
from benchmarks.race import Race
from benchmarks.races.forest import agreement, read, scored_later, write

XGBOOST = {"objective": "survival:cox", "tree_method": "hist", "max_depth": 3, "eta": 0.1}


def ours(folder):
    X, time, event, X_test = read(folder)
    model = rs.SurvivalBoost(n_jobs=1)
    return scored_later(lambda: model.fit(X, rs.outcome(time, event)), lambda m: m.predict(X_test))


def xgboost(folder):
    import xgboost as xgb

    X, time, event, X_test = read(folder)
    label, held_out = np.where(event, time, -time), np.arange(len(X)) % 5 == 0

    def fit():
        training = xgb.QuantileDMatrix(X[~held_out], label[~held_out], nthread=1)
        checking = xgb.QuantileDMatrix(X[held_out], label[held_out], ref=training, nthread=1)
        stopping = {"evals": [(checking, "checking")], "early_stopping_rounds": 30}
        return xgb.train({**XGBOOST, "nthread": 1}, training, 2_000, verbose_eval=False, **stopping)

    return scored_later(
        fit, lambda trees: trees[: trees.best_iteration + 1].inplace_predict(X_test)
    )


def race(name, **shape):
    peers, targets = {"xgboost": xgboost}, {"xgboost": 2}
    return Race(f"Boosting, {name}", partial(write, **shape), ours, peers, targets, agreement)


RACES = [
    race("55k x 587"),
    race("55k x 101", labs=20, codes=77),
    race("20k x 164, mostly numbers", rows=0.37, labs=100, codes=60),
]

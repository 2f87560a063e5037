"""The whole fit of a forest, against comprisk with as many trees, leaf rows and columns."""

from functools import partial

import polars as pl

import riskset as rs
from benchmarks import inputs
from benchmarks.race import Race

TREES = 30
LEAF = 15
posed = {}  # The held-out outcome last written, on which both sets of scores are judged.


def write(folder, seed, scale, rows=1.0, **shape):
    table = inputs.numeric(inputs.wide(seed, scale * rows, **shape))
    training, test = inputs.split(table)
    training.write_parquet(folder / "training.parquet")
    test.write_parquet(folder / "test.parquet")
    posed["y"] = rs.outcome(test["time"], test["event"])


def read(folder):
    """The training predictors, times and events, and the test predictors."""
    training, test = (pl.read_parquet(folder / f"{part}.parquet") for part in ("training", "test"))
    X, X_test = (inputs.predictors(part).to_numpy(order="fortran") for part in (training, test))
    return X, training["time"].to_numpy(), training["event"].to_numpy(), X_test


def scored_later(fit, predict):
    """Time `fit` alone: the race reads the scores only after the clock has stopped."""

    def scores(model):
        yield from predict(model)

    return lambda: scores(fit())


def ours(folder):
    X, time, event, X_test = read(folder)
    model = rs.SurvivalForest(TREES, LEAF, "sqrt", n_jobs=1)
    model.fit(X[:2_000], rs.outcome(time, event)[:2_000])
    return scored_later(lambda: model.fit(X, rs.outcome(time, event)), lambda m: m.predict(X_test))


def comprisk(folder):
    from comprisk import CompetingRiskForest

    X, time, event, X_test = read(folder)
    model = CompetingRiskForest(TREES, min_samples_leaf=LEAF, n_jobs=1, random_state=0)
    model.fit(X[:2_000], time[:2_000], event[:2_000])  # Compiling would use up the race's repeats.
    return scored_later(lambda: model.fit(X, time, event), lambda m: m.predict_risk(X_test))


def agreement(ours, theirs):
    own, other = (rs.concordance(posed["y"], scores).estimate for scores in (ours, theirs))
    return f"held-out C {own:.4f} against {other:.4f}"


def race(name, **shape):
    write_input = partial(write, fill=True, **shape)
    peers, targets = {"comprisk": comprisk}, {"comprisk": 4}
    return Race(f"Forest of {TREES} trees, {name}", write_input, ours, peers, targets, agreement)


RACES = [
    race("55k x 101", labs=20, codes=77),
    race("20k x 164, mostly numbers", rows=0.37, labs=100, codes=60),
]

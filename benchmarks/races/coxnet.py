"""The elastic-net path at 100 penalties, against glmnet on the same matrix and penalties."""

from functools import partial

import numpy as np
import polars as pl
from scipy import sparse

import riskset as rs
from benchmarks import inputs
from benchmarks.race import Race
from riskset.core.risksets import RiskSets

L1_RATIO = 0.9
posed = {}  # The problem last written, on which the two answers are scored.


def decile_flags(column):
    """A flag for each decile but the lowest, and one for missing."""
    values = column.to_numpy()
    edges = np.unique(np.nanquantile(values, np.arange(1, 10) / 10))
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return bins[:, None] == np.unique(bins)[1:]


def in_deciles(table):
    blocks = [
        decile_flags(column) if column.dtype.is_float() else column.to_numpy()[:, None]
        for column in inputs.predictors(inputs.numeric(table)).iter_columns()
    ]
    return sparse.hstack([sparse.csc_array(block, dtype=float) for block in blocks], format="csc")


def write(folder, X, table, span):
    y = rs.outcome(table["time"], table["event"])
    penalties = rs.coxnet_path(X[:, :5], y).penalties[0] * np.geomspace(1, span, 100)
    penalties.tofile(folder / "penalties")
    table.select("time", "event").write_csv(folder / "outcome.csv")
    for part, dtype in ("data", np.float64), ("indices", np.int32), ("indptr", np.int32):
        getattr(X, part).astype(dtype).tofile(folder / part)
    posed.update(X=X, y=y, penalties=penalties)


def write_deciles(folder, seed, scale, span, labs=None, codes=None):
    table = inputs.split(inputs.wide(seed, scale, labs, codes))[0]
    write(folder, in_deciles(table), table, span)


def write_dense(folder, seed, scale):
    table = inputs.split(inputs.wide(seed, scale, labs=100, codes=20, fill=True))[0]
    X = inputs.predictors(inputs.numeric(table)).to_numpy()
    write(folder, sparse.csc_array(X), table, 1e-3)


def ours(folder):
    outcome = pl.read_csv(folder / "outcome.csv")
    y = rs.outcome(outcome["time"], outcome["event"])
    positions = [np.fromfile(folder / part, np.int32) for part in ("indices", "indptr")]
    X = sparse.csc_array((np.fromfile(folder / "data"), *positions))
    penalties = np.fromfile(folder / "penalties")
    return lambda: rs.coxnet_path(X, y, L1_RATIO, penalties).coefs.ravel()


def objectives(values, X, y, penalties):
    coefs = np.reshape(values, (-1, X.shape[1]))
    scaled = coefs * np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2)
    size = L1_RATIO * np.abs(scaled).sum(axis=1) + (1 - L1_RATIO) / 2 * (scaled**2).sum(axis=1)
    risk_sets = RiskSets(y)
    logliks = np.array([risk_sets.evaluate(X @ row).loglik for row in coefs])
    return penalties[: len(coefs)] * size - logliks / len(y)


def agreement(ours, theirs):
    theirs = objectives(theirs, **posed)
    excess = objectives(ours, **posed)[: len(theirs)] / theirs - 1
    return (
        f"{posed['X'].shape[0]:,} x {posed['X'].shape[1]:,}; over {len(theirs)} penalties, our "
        f"objective relative to theirs is {excess.min():+.1e} to {excess.max():+.1e}"
    )


def race(name, write_input, targets):
    return Race(
        f"Elastic net, {name}", write_input, ours, {"glmnet": "coxnet.R"}, targets, agreement
    )


RACES = [
    race("deciles, to 1/100", partial(write_deciles, span=1e-2), {"glmnet": 3}),
    race("deciles, to 1/10,000", partial(write_deciles, span=1e-4), {"glmnet": 3}),
    race("fewer columns", partial(write_deciles, span=1e-3, labs=30, codes=300), {"glmnet": 3}),
    race("dense", write_dense, {}),
]

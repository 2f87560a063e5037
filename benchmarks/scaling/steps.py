"""A job yields the steps to time, each a name and a call, for a size and a kind of table."""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy import sparse

import riskset as rs
from benchmarks import inputs

HORIZON = 1826
TIMES = [365, 730, HORIZON]
WARM_UP = 500
TIED, TIES, ALL = ["tied"], ["tied", "untied"], ["tied", "untied", "sparse"]


@cache
def table(n, kind):
    """Twenty variables. `y` has one cause, and `causes` has the same times with two."""
    rng = np.random.default_rng(0)
    rows = inputs.numeric(rs.simulate.wide_cohort(n, 20))
    if kind == "untied":
        rows = rows.with_columns(pl.col("time") - rng.random(n))
    gaps = inputs.predictors(rows)
    X = gaps.fill_null(strategy="mean")
    return SimpleNamespace(
        rows=rows,
        gaps=gaps,
        X=sparse.csr_array(X.to_numpy()) if kind == "sparse" else X,
        y=rs.outcome(rows["time"], rows["event"]),
        causes=rs.outcome(rows["time"], rows["event"] * rng.integers(1, 3, n)),
        risk=1 / (1 + np.exp(2 - rows["true_risk"].to_numpy())),
    )


def call(function, *args, **options):
    """A step to time, under the name of its function. Its arguments are made off the clock."""
    return function.__name__, partial(function, *args, **options)

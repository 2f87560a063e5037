"""Small tables that the Cox tests share."""

import numpy as np
import polars as pl

import riskset as rs
from tests.curves.classic import fixed_table

FIXED = fixed_table()
FRAME = pl.DataFrame(vars(FIXED))


def cohort(n=300, seed=0, causes=1):
    """Age and sex raise the hazard of cause 1, and age that of the others."""
    rng = np.random.default_rng(seed)
    X = pl.DataFrame({"age": rng.normal(60, 10, n), "male": rng.integers(0, 2, n)})
    older, male = (X["age"].to_numpy() - 60) / 10, X["male"].to_numpy()
    rates = [0.5 * older + 0.4 * male, *[0.3 * older] * (causes - 1)]
    times = np.array([rng.uniform(0, 200, n), *(rng.exponential(100 / np.exp(r)) for r in rates)])
    return X, rs.outcome(np.ceil(times.min(axis=0)), times.argmin(axis=0))

"""Five completed tables by chained equations, five sweeps each."""

import numpy as np
import polars as pl

from benchmarks import inputs
from benchmarks.race import Race


def write_input(folder, seed, scale):
    inputs.predictors(inputs.wide(seed, scale, labs=6, codes=21)).write_csv(folder / "rows.csv")


def ours(folder):
    """Fit, then complete the rows as if they were new patients: the slower of the two routes."""
    import riskset as rs

    X = pl.read_csv(folder / "rows.csv", infer_schema_length=None)

    def run():
        labs = pl.concat(rs.ChainedImputer().fit(X).imputations(X)).select("^lab_.*$")
        return [*labs.mean().row(0), *labs.std().row(0)]

    return run


def relative_difference(ours, theirs):
    return f"means and SDs within {np.max(np.abs(np.divide(ours, theirs) - 1)):.2%}"


RACES = [
    Race(
        "Imputation, m = 5, 82k x 30",
        write_input,
        ours,
        {"R mice": "imputation.R"},
        {"R mice": 10},
        relative_difference,
    )
]

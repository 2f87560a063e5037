"""Bias and coverage of pooled hazard ratios when values are missing at random.

A skewed lab value, a flag and a category go missing, more often in the old and in those who have
the event. Complete cases are then a biased sample, and imputing without the outcome dilutes.
"""

import argparse

import numpy as np
import polars as pl
from scipy.special import expit

import riskset as rs

TRUTH = {"age": 0.4, "lab": 0.5, "diabetes": 0.5, "smoking[former]": 0.2, "smoking[current]": 0.6}


def simulate(patients, rng):
    """The full table, the table with gaps, and the outcome."""
    age = rng.normal(size=patients)
    log_lab = 0.5 * age + 0.87 * rng.normal(size=patients)
    diabetes = rng.random(patients) < expit(-0.8 + 0.6 * log_lab)
    smoking = np.digitize(rng.normal(-0.3 * age), [0, 0.8])
    eta = np.dot(list(TRUTH.values()), [age, log_lab, diabetes, smoking == 1, smoking == 2])
    onset, end = rng.exponential(20 * np.exp(-eta)), rng.uniform(0, 10, patients)
    y = rs.outcome(np.minimum(onset, end), onset <= end)
    names = ["never", "former", "current"]
    levels = pl.Series(names, dtype=pl.Enum(names))
    full = pl.DataFrame(
        {"age": age, "lab": np.exp(log_lab), "diabetes": diabetes, "smoking": levels[smoking]}
    )
    gaps = full.with_columns(
        pl.when(pl.Series(rng.random(patients) > expit(base + 0.6 * age + y["event"]))).then(name)
        for name, base in {"lab": -1.1, "diabetes": -1.9, "smoking": -1.9}.items()
    )
    return full, gaps, y


def analyses(full, gaps, y, imputations, seed):
    def fit(table, outcome=y):
        return rs.Cox().fit(table.with_columns(pl.col("lab").log()), outcome)

    def pooled(outcome):
        imputer = rs.ChainedImputer(imputations, random_state=seed, log=["lab"])
        return rs.pool(map(fit, imputer.fit_imputations(gaps, outcome=outcome)))

    whole = gaps.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    return {
        "nothing missing": fit(full),
        "imputed with the outcome": pooled(y),
        "imputed without it": pooled(None),
        "complete cases": fit(gaps.filter(whole), y[whole.to_numpy()]),
    }


def study(runs, patients, imputations, seed):
    rng = np.random.default_rng(seed)
    results = pl.concat(
        fit.summary().with_columns(method=pl.lit(method))
        for run in range(runs)
        for method, fit in analyses(*simulate(patients, rng), imputations, run).items()
    )
    truth = pl.col("term").replace_strict(TRUTH)
    return results.group_by("method", "term", maintain_order=True).agg(
        bias=(pl.col("estimate") - truth).mean(),
        sd=pl.col("estimate").std(),
        mean_se=pl.col("se").mean(),
        coverage=truth.is_between("lower", "upper").mean(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"runs": 1000, "patients": 1000, "imputations": 5, "seed": 0}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(study(**vars(parser.parse_args())))

"""PIE against the obvious way to compute it: one fixed grid over the prior, inside BFGS."""

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp

import riskset as rs
from benchmarks.race import Race

SHAPES = (0.67, 0.60), (0.73, 0.80)  # The paper's first prior, for sensitivity and specificity.
GRID = "32 x 32 grid"


def write_paper(folder, seed, scale):
    cohort = rs.simulate.misclassified_cohort(round(100_000 * scale), seed=seed)
    cohort.write_parquet(folder / "cohort.parquet")


def write_million(folder, seed, scale):
    coefs = (-1, *np.linspace(-0.5, 0.5, 10))
    cohort = rs.simulate.misclassified_cohort(round(1_000_000 * scale), coefs, x_sd=1, seed=seed)
    cohort.write_parquet(folder / "cohort.parquet")


def with_wald_errors(folder, interval="wald"):
    data = pl.read_parquet(folder / "cohort.parquet")
    sensitivity, specificity = (rs.priors.scaled_logit_normal(*shape) for shape in SHAPES)

    def call():
        result = rs.corrected_association(
            data,
            outcome="flagged",
            predictors=data.drop("truth", "flagged").columns,
            sensitivity=sensitivity,
            specificity=specificity,
            interval=interval,
        )
        return result.summary().select("estimate", "se").row(1)

    return call


def with_likelihood_intervals(folder):
    return with_wald_errors(folder, "likelihood")


def fixed_grid(folder):
    """Every row meets every node. It starts from the naive fit, and gives no standard errors."""
    data = pl.read_parquet(folder / "cohort.parquet")
    X = np.column_stack([np.ones(len(data)), data["x1"]])
    flagged = data["flagged"].to_numpy() == 1
    nodes, weights = np.polynomial.legendre.leggauss(32)
    unit = (nodes + 1) / 2
    accuracy = 0.5 + unit / 2
    by_a, by_b = (
        np.log(weights / (unit * (1 - unit))) - ((logit(unit) - logit(m)) / s) ** 2 / 2
        for m, s in SHAPES
    )

    def naive(coefs):
        eta = X @ coefs
        return np.mean(np.logaddexp(0, eta) - flagged * eta), (expit(eta) - flagged) @ X / len(X)

    def integrated(coefs):
        case = expit(X @ coefs)
        as_control = [np.where(flagged, 1 - b, b) * (1 - case) for b in accuracy]
        logs, scores = [], []
        for a in accuracy:
            as_case = np.where(flagged, a, 1 - a) * case
            for other in as_control:
                chance = as_case + other
                logs.append(np.log(chance).sum())
                scores.append((as_case / chance - case) @ X)
        logs = np.array(logs) + np.add.outer(by_a, by_b).ravel()
        total = logsumexp(logs)
        return -total / len(X), -np.exp(logs - total) @ np.array(scores) / len(X)

    def call():
        start = minimize(naive, np.zeros(2), jac=True, method="BFGS").x
        return minimize(integrated, start, jac=True, method="BFGS").x[1:]

    return call


def slope_error(ours, theirs):
    return f"its slope is {abs(theirs[0] - ours[0]) / ours[1]:.1f} SE away"


RACES = [
    Race(
        "PIE with Wald errors, 100k rows",
        write_paper,
        with_wald_errors,
        {GRID: fixed_grid},
        {GRID: 100},
        slope_error,
    ),
    Race("PIE with Wald errors, 1M x 10 (target 2 s)", write_million, with_wald_errors, {}),
    Race(
        "PIE with likelihood-ratio intervals, 1M x 10 (target 30 s)",
        write_million,
        with_likelihood_intervals,
        {},
    ),
]

"""Logistic regression on a natural spline of one variable, for calibration curves."""

import numpy as np

from riskset.core.arrays import Floats

_RIDGE = 1e-9  # Keeps the fit finite where the outcome is the same for all.
_MAX_STEPS = 100


def expit(x: Floats) -> Floats:
    """The inverse of the logit."""
    return np.exp(-np.logaddexp(0, -x))


def natural_spline(x: Floats, knots: Floats) -> Floats:
    """Columns 1, x and one per inner knot: cubic between the outer knots, straight beyond."""
    columns = [np.ones_like(x), x]
    if len(knots) > 2:
        beyond = np.maximum(x - knots[:, None], 0) / (knots[-1] - knots[0])
        cubes = beyond * beyond * beyond
        slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        columns.extend((slopes[:-1] - slopes[-1]) * (knots[-1] - knots[0]) ** 2)
    return np.column_stack(columns)


def fit_logistic(design: Floats, cases: Floats, totals: Floats) -> Floats:
    """The coefficients, by Newton's method with step halving. `totals` sum to 1."""

    def loss(coef: Floats) -> float:
        eta = design @ coef
        return float(totals @ np.logaddexp(0, eta) - cases @ eta + _RIDGE * coef @ coef / 2)

    coef = np.zeros(design.shape[1])
    current = loss(coef)
    for _ in range(_MAX_STEPS):
        fitted = expit(design @ coef)
        gradient = (cases - totals * fitted) @ design - _RIDGE * coef
        information = (design.T * (totals * fitted * (1 - fitted))) @ design
        step = np.linalg.solve(information + _RIDGE * np.eye(len(coef)), gradient)
        if step @ gradient < 1e-13:
            return coef + step
        while (trial := loss(coef + step)) > current:
            step /= 2
        coef, current = coef + step, trial
    return coef

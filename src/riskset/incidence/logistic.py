"""Ridge logistic regressions of one label on one design, under many sets of weights at once."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from riskset.core.arrays import Floats, Ints

_MAX_STEPS = 100
_MAX_HALVINGS = 30
_TOLERANCE = 1e-14  # The gain in log likelihood, per unit of weight, that is not worth a step.
_MAX_LEVERAGE = 0.9


@dataclass(frozen=True)
class LogisticFits:
    """Each array has one fit per row.

    Attributes
    ----------
    fitted
        The probability for each chart.
    influence
        Fits x terms x charts: how far a unit of weighted residual moves the coefficients.
    left_out
        Each chart's residual had it been left out, by its leverage.
    """

    coefs: Floats
    fitted: Floats
    influence: Floats
    left_out: Floats


def fit_logistic(x: Floats, label: Floats, weights: Floats, ridge: float) -> LogisticFits:
    """Maximise each weighted log likelihood less `ridge` / 2 x the squared slopes.

    The first column of `x` is the intercept, and `weights` is fits x charts.
    """
    penalty = np.full(x.shape[1], ridge)
    penalty[0] = ridge * 1e-6  # Finite even where every weighted label is alike.
    total = weights.sum(axis=1)

    def objective(coefs: Floats, fits: Ints) -> Floats:
        loss = np.logaddexp(0, (1 - 2 * label) * (coefs @ x.T))
        return (weights[fits] * loss).sum(axis=1) + coefs**2 @ penalty / 2

    def information(curvature: Floats) -> Floats:
        return (x.T * curvature[:, None, :]) @ x + np.diag(penalty)

    coefs = np.zeros((len(weights), x.shape[1]))
    loss = total * np.log(2)
    active = np.arange(len(weights))
    for _ in range(_MAX_STEPS):
        fitted = expit(coefs[active] @ x.T)
        score = (weights[active] * (label - fitted)) @ x - penalty * coefs[active]
        hessian = information(weights[active] * fitted * (1 - fitted))
        steps = np.linalg.solve(hessian, score[..., None])[..., 0]
        gains = (steps * score).sum(axis=1)
        pending = active
        for _ in range(_MAX_HALVINGS):
            trial = objective(coefs[pending] + steps, pending)
            better = trial <= loss[pending] + _TOLERANCE * total[pending]
            coefs[pending[better]] += steps[better]
            loss[pending[better]] = trial[better]
            pending, steps = pending[~better], steps[~better] / 2
            if not len(pending):
                break
        active = active[gains > _TOLERANCE * total[active]]
        if not len(active):
            break

    fitted = expit(coefs @ x.T)
    curvature = weights * fitted * (1 - fitted)
    influence = np.linalg.inv(information(curvature)) @ x.T
    leverage = curvature * (influence * x.T).sum(axis=1)
    left_out = (label - fitted) / (1 - leverage.clip(max=_MAX_LEVERAGE))
    return LogisticFits(coefs, fitted, influence, left_out)

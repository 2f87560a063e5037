"""The imputation models, and how much each chart sways them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from riskset.core.arrays import Floats
from riskset.core.logistic import information, logistic_coefs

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
    coefs = logistic_coefs(x, label, weights, penalty)
    fitted = expit(coefs @ x.T)
    curvature = weights * fitted * (1 - fitted)
    influence = np.linalg.inv(information(x, curvature, penalty)) @ x.T
    leverage = curvature * (influence * x.T).sum(axis=1)
    left_out = (label - fitted) / (1 - leverage.clip(max=_MAX_LEVERAGE))
    return LogisticFits(coefs, fitted, influence, left_out)

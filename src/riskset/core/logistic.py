"""Ridge logistic regressions of one label on one design, under many sets of weights at once."""

import numpy as np
from scipy.special import expit

from riskset.core.arrays import Floats

_MAX_STEPS = 100
_MAX_HALVINGS = 60
_TOLERANCE = 1e-14  # The gain in log likelihood, per unit of weight, that is not worth a step.


def logistic_coefs(x: Floats, label: Floats, weights: Floats, penalty: Floats) -> Floats:
    """Fits x terms: each maximises its weighted log likelihood less `penalty` @ coefs² / 2.

    `weights` is fits x rows. A `label` may be a share of cases, from 0 to 1. A positive `penalty`
    on every term keeps the fits finite.
    """

    def loss(coefs: Floats, weights: Floats) -> Floats:
        eta = coefs @ x.T
        each = np.log1p(np.exp(-np.abs(eta))) + ((eta > 0) - label) * eta
        return (weights * each).sum(axis=1) + coefs**2 @ penalty / 2

    coefs, total = np.zeros((len(weights), x.shape[1])), weights.sum(axis=1)
    losses, active = total * np.log(2), np.arange(len(weights))
    for _ in range(_MAX_STEPS):
        start, own, slack = coefs[active], weights[active], _TOLERANCE * total[active]
        fitted = expit(start @ x.T)
        score = (own * (label - fitted)) @ x - penalty * start
        hessian = information(x, own * fitted * (1 - fitted), penalty)
        steps = np.linalg.solve(hessian, score[..., None])[..., 0]
        unfinished = (steps * score).sum(axis=1) > slack
        for _ in range(_MAX_HALVINGS):
            trial = loss(start + steps, own)
            if not (worse := trial > losses[active] + slack).any():
                break
            steps[worse] /= 2
        coefs[active], losses[active] = start + steps, trial
        if not len(active := active[unfinished]):
            break
    return coefs


def information(x: Floats, curvature: Floats, penalty: Floats) -> Floats:
    """Fits x terms x terms, from each row's weight x p x (1 - p) in each fit."""
    return (x.T * curvature[:, None, :]) @ x + np.diag(penalty)

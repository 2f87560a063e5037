"""The tail of a weighted sum of flags, which is far from normal when few patients carry the sum.

One exposed patient with a rare flag gives a score of 7 or more, although that is a chance of one
in fifty. The saddlepoint approximation (Barndorff-Nielsen's form) finds that chance.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_ndtr, logit, ndtri_exp

from riskset.core.arrays import Floats

_SLIGHT = 0.2  # A largest weight x score below this changes the statistic by under a tenth.
_DOUBLINGS = 12


def normal_score(score: float, weights: Floats, chance: Floats) -> float:
    """The normal deviate with the two-sided p-value of `score`.

    That is a sum of `weights` x (flag - `chance`) over patients, and has variance 1.
    """
    size = abs(score)
    if np.abs(weights).max() * size < _SLIGHT:
        return score
    log_p = np.logaddexp(_log_tail(size, weights, chance), _log_tail(size, -weights, chance))
    return float(np.copysign(ndtri_exp(log_p - np.log(2)), score))


def _log_tail(score: float, weights: Floats, chance: Floats) -> float:
    """The log of the chance that the sum exceeds a positive `score`."""
    log_odds, total = logit(chance), score + weights @ chance

    def excess(tilt: float) -> float:
        return float(weights @ expit(log_odds + tilt * weights) - total)

    tilts = score * 2.0 ** np.arange(_DOUBLINGS)
    enough = next((tilt for tilt in tilts if excess(tilt) > 0), None)
    tilt = tilts[-1] if enough is None else brentq(excess, 0, enough, rtol=1e-6)
    tilted = log_odds + tilt * weights
    chernoff = float((np.logaddexp(0, tilted) + np.log1p(-chance)).sum() - tilt * total)
    if enough is None:  # The sum can hardly get so far, if at all.
        return chernoff
    root = np.sqrt(-2 * chernoff)
    spread = tilt * np.sqrt(weights**2 @ (expit(tilted) * expit(-tilted)))
    return min(float(log_ndtr(-root - np.log(spread / root) / root)), chernoff)

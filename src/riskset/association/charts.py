"""What reviewed charts add to the likelihood.

Everyone contributes P(flag | x), and a reviewed patient P(truth | flag, x) as well. The product is
P(truth | x) P(flag | truth): an ordinary logistic term, and a factor in accuracy alone. This holds
however charts were chosen, as long as the choice looked only at the flag and x.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlog1py, xlogy

from riskset.core.arrays import Bools, Floats
from riskset.core.errors import InputError

_TELLING_CHARTS = 10  # On each side of the flag. Fewer can point the wrong way by luck.


@dataclass(frozen=True)
class Tally:
    """Reviewed charts, each counted by its weight."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def count(cls, flagged: Bools, truth: Floats, weights: Floats) -> "Tally":
        cells = np.bincount(2 * ~flagged + (truth == 0), weights, minlength=4)
        return cls(*cells.tolist())

    def check_informative(self) -> None:
        """Refuse charts in which the flagged are no likelier than the others to be cases."""
        enough = min(self.tp + self.fp, self.fn + self.tn) >= _TELLING_CHARTS
        if enough and self.tp * self.tn <= self.fp * self.fn:
            raise InputError(
                "Sensitivity + specificity must exceed 1, but the charts show the outcome in "
                f"{self.tp / (self.tp + self.fp):.0%} of the flagged and "
                f"{self.fn / (self.fn + self.tn):.0%} of the unflagged. Check that they are about "
                "this outcome, and that 1 means a case in both; or review more charts."
            )

    def loglik(self, a: Floats, b: Floats) -> Floats:
        """log P(flags | truth) at sensitivity `a` and specificity `b`."""
        return _binomial(self.tp, self.fn, a) + _binomial(self.tn, self.fp, b)

    def predictive_loglik(self, share: float, a: Floats, b: Floats) -> Floats:
        """log P(truth | flags), if `share` of the cohort is flagged and predictors are ignored."""
        prevalence = (share + b - 1) / (a + b - 1)
        ppv, npv = np.clip(
            [a * prevalence / share, b * (1 - prevalence) / (1 - share)], 1e-15, 1 - 1e-15
        )
        return _binomial(self.tp, self.fp, ppv) + _binomial(self.tn, self.fn, npv)


def chart_weights(flagged: Bools, truth: Floats, probability: Floats | None) -> Floats:
    """How much each patient's review counts: 0 if there was none, and as a rule 1.

    Charts drawn with unequal probabilities are weighted by the inverse, so that they stand for
    all flagged, or all unflagged, patients. The weights then sum to Kish's effective number of
    charts, so that they claim no more information than they hold.
    """
    reviewed = ~np.isnan(truth)
    weights = reviewed.astype(np.float64)
    for stratum in reviewed & flagged, reviewed & ~flagged:
        if probability is not None and stratum.any():
            inverse = 1 / probability[stratum]
            weights[stratum] = inverse * inverse.sum() / (inverse @ inverse)
    return weights


def _binomial(right: float, wrong: float, chance: Floats) -> Floats:
    return xlogy(right, chance) + xlog1py(wrong, -chance)

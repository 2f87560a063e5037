"""Derivatives of the partial likelihood by the coefficients of a design matrix.

Everything here is built from `RiskSets.totals` and `RiskSets.accumulate`, so it holds for any
kind of risk set.
"""

from collections.abc import Iterator

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.risksets import PartialLikelihood, RiskSets
from riskset.models.cox.matrix import Matrix


def information(
    matrix: Matrix, sets: RiskSets, fit: PartialLikelihood, emphasis: Floats | None = None
) -> Floats:
    """Minus the Hessian. `emphasis` gives each event time a weight of 0 or more."""
    squares, square_of_means = moments(matrix, sets, fit, emphasis)
    return squares - square_of_means


def moments(
    matrix: Matrix, sets: RiskSets, fit: PartialLikelihood, emphasis: Floats | None = None
) -> tuple[Floats, Floats]:
    """Summed over events: the risk set's mean of x x', and its mean of x times itself."""
    if emphasis is None:
        expected, emphasis = fit.expected, np.ones(len(sets.times))
    else:
        expected = _expected(sets, fit, emphasis)

    # Efron's turns at one time sum to a quadratic form in two totals. Completing the square
    # leaves one product per time, and a second only where events are tied.
    whole, share, share_square = fit.inverse_square.T
    ties = np.flatnonzero(share)
    lean = share[ties] / whole[ties]
    scale = np.sqrt(emphasis * whole)
    tie_scale = np.sqrt(emphasis[ties] * (share_square[ties] - lean * share[ties]))
    means = np.empty((matrix.shape[1], len(scale) + len(ties)))
    for row, (at_risk, tied) in zip(means, matrix.totals(sets, fit.risk), strict=True):
        tied = tied[ties]
        at_risk[ties] -= lean * tied
        np.multiply(at_risk, scale, out=row[: len(scale)])
        np.multiply(tied, tie_scale, out=row[len(scale) :])
    return matrix.gram(np.maximum(expected, 0)), means @ means.T


def event_means(column: Floats, sets: RiskSets, fit: PartialLikelihood) -> Floats:
    """Per event time, the value of `column` that the model expects of those who fail."""
    return _means(*sets.totals(fit.risk * column), sets, fit)


def row_gradient(sets: RiskSets, fit: PartialLikelihood, emphasis: Floats) -> Floats:
    """`fit.gradient`, with each event time weighted by `emphasis`."""
    gradient = -_expected(sets, fit, emphasis)
    gradient[sets.is_event] += sets.weights[sets.is_event] * emphasis[sets.stop[sets.is_event] - 1]
    return gradient


def score_residuals(
    matrix: Matrix, sets: RiskSets, fit: PartialLikelihood, emphasis: Floats | None = None
) -> Iterator[Floats]:
    """For each column in turn, every row's weighted share of the score."""
    if emphasis is None:
        gradient, emphasis = fit.gradient, np.ones(len(sets.times))
    else:
        gradient = row_gradient(sets, fit, emphasis)
    whole, share, share_square = fit.inverse_square.T * emphasis
    events = np.flatnonzero(sets.is_event)
    event_at = sets.stop[events] - 1
    event_weights = sets.weights[events] * emphasis[event_at]
    for column in matrix.columns():
        at_risk, tied = sets.totals(fit.risk * column)
        residuals = sets.accumulate(
            whole * at_risk - share * tied, share * at_risk - share_square * tied
        )
        residuals *= fit.risk
        residuals += gradient * column
        residuals[events] -= event_weights * _means(at_risk, tied, sets, fit)[event_at]
        yield residuals


def _expected(sets: RiskSets, fit: PartialLikelihood, emphasis: Floats) -> Floats:
    return fit.risk * sets.accumulate(*(fit.inverse.T * emphasis))


def _means(at_risk: Floats, tied: Floats, sets: RiskSets, fit: PartialLikelihood) -> Floats:
    return (fit.inverse[:, 0] * at_risk - fit.inverse[:, 1] * tied) / sets.event_weights

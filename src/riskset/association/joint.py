"""The likelihood maximised over accuracy, which makes a fit joint maximum likelihood."""

from dataclasses import dataclass

import numpy as np

from riskset.association.compress import Rows
from riskset.association.likelihood import FlagSurface
from riskset.association.newton import Evaluation, Moments, inverse_information, maximise
from riskset.association.quadrature import Nodes
from riskset.core.arrays import Floats


@dataclass(frozen=True)
class Maximised:
    """The profile likelihood of the coefficients.

    The likelihood is concave in sensitivity and specificity. They are searched for as angles,
    v = sin²(angle), so that a maximum at 0 or 1 is a smooth peak like any other.
    """

    rows: Rows

    def __call__(self, coefs: Floats) -> Evaluation:
        surface = FlagSurface(self.rows, coefs, fine=True)
        cells = surface.cells
        sign = 2.0 * cells.kinds - 1
        by_accuracy = sign * np.array([surface.case, -surface.control])

        def at_angles(angles: Floats) -> Evaluation:
            chances = surface.chances(*np.sin(angles[:, None]) ** 2)[0]
            relative = by_accuracy / np.maximum(chances, 1e-100)
            slope, turn = relative @ cells.weights, np.sin(2 * angles)
            hessian = -(relative * cells.weights) @ relative.T * np.outer(turn, turn)
            hessian += np.diag(2 * slope * np.cos(2 * angles))
            return Evaluation(float(np.log(chances) @ cells.weights), slope * turn, hessian)

        share = cells.weights @ cells.kinds / cells.weights.sum()
        start = np.arcsin(np.sqrt([(1 + share) / 2, 1 - share / 2]))
        best = maximise(at_angles, start, tolerance=1e-14)
        accuracy = np.sin(best.point) ** 2
        if accuracy.sum() <= 1:
            # That is the mirror image of a fit. The best on this side is a flag of pure chance.
            accuracy, size = np.array([share, 1 - share]), len(coefs)
            value = float(surface.loglik(*accuracy[:, None])[0])
            moments = Moments(accuracy, np.zeros((2, 2)), np.zeros((2, size)))
            return Evaluation(value, np.zeros(size), np.zeros((size, size)), (moments,))

        scores, hessian = surface.derivatives(Nodes(accuracy[None], np.ones(1), 0.0))
        chances = surface.chances(*accuracy[:, None])[0]
        lift = sign * surface.case * surface.control / chances
        mixed = (lift * (1 - (accuracy.sum() - 1) * by_accuracy / chances)) @ cells.sums
        turn = np.sin(2 * best.point)
        covariance = inverse_information(best.at.hessian) * np.outer(turn, turn)
        moments = Moments(accuracy, covariance, covariance @ mixed)
        return Evaluation(best.value, scores[0], hessian + mixed.T @ moments.with_score, (moments,))

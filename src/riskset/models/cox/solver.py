"""Maximising a partial likelihood over the coefficients of a design matrix.

A gradient costs one pass over the matrix, and the exact information a pass per column. So the
information is computed at the start, at the end and seldom between, and BFGS keeps its inverse
current meanwhile. Scores, steps and inverses span only the columns that are not aliased.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas, lapack

from riskset.core.arrays import Bools, Floats
from riskset.core.risksets import PartialLikelihood, RiskSets
from riskset.models.cox.derivatives import information, moments
from riskset.models.cox.matrix import Matrix

MAX_STEPS = 400

_ALIASED = 1e-11  # The share of a column's variation that earlier columns must leave over.
_CONVERGED = 1e-13  # The mean square by which a further step would move the linear predictor.
_NEGLIGIBLE = 1e-19  # The same, for a step that is not worth taking.
_ROUNDING = 1e-13  # The relative fall in log likelihood that rounding can explain.
_MAX_HALVINGS = 30
_LIFTS = (0, *np.logspace(-14, 0, 8))
_FIRST_REACH = 20.0  # The widest change in log hazard that one step may make near the start.


@dataclass(frozen=True)
class Solution:
    """The maximum of a partial likelihood.

    Attributes
    ----------
    coef, covariance
        The coefficients and the inverse of their information; 0 for aliased columns.
    aliased
        The columns that are constant within risk sets, or follow from earlier ones.
    unbounded
        The columns whose coefficient would grow for ever.
    likelihood
        The risk-set sums at `coef`, with the log likelihood and the baseline hazard.
    score_test
        The score statistic against all coefficients being 0.
    """

    coef: Floats
    covariance: Floats
    aliased: Bools
    unbounded: Bools
    converged: bool
    likelihood: PartialLikelihood
    loglik_null: float
    score_test: float


@dataclass(frozen=True)
class _Point:
    coef: Floats
    eta: Floats
    fit: PartialLikelihood
    objective: float
    score: Floats


def maximise(matrix: Matrix | Floats, sets: RiskSets, ridge: Floats | None = None) -> Solution:
    """Maximise the log partial likelihood less `sum(ridge * coef**2) / 2`.

    `matrix` has a row per row of `sets`. The solution's baseline hazard is where its columns
    are 0: for a `Matrix`, at the `offsets`.
    """
    if not isinstance(matrix, Matrix):
        centred = Matrix(matrix.T, matrix.shape[1], sets.weights)
        solution = maximise(centred, sets, ridge)
        shift = solution.likelihood.shift + centred.offsets @ solution.coef
        return replace(solution, likelihood=replace(solution.likelihood, shift=shift))
    problem = _Problem(matrix, sets, np.zeros(matrix.shape[1]) if ridge is None else ridge)
    point, inverse = problem.start, problem.null_inverse
    total_events = sets.event_weights.sum()
    # Renew the information once the cheap steps have cost about as much as doing so.
    patience = 3 + matrix.shape[1] // 25
    age = 0
    for _ in range(MAX_STEPS):
        step = inverse @ point.score
        remaining = step @ point.score / total_events
        # An approximate inverse must clear the bar with room to spare, as checking it is dear.
        arrived = remaining <= (_CONVERGED / 10 if age else _CONVERGED)
        moved = problem.climb(point, step) if remaining > _NEGLIGIBLE else None
        if age == 0 and (arrived or moved is None):
            point = moved or point
            break
        if moved is None or arrived or age >= patience:
            point = moved or point
            inverse, age = problem.exact_inverse(point), 0
        else:
            inverse = _bfgs(
                inverse, (moved.coef - point.coef)[problem.free], point.score - moved.score
            )
            point, age = moved, age + 1
    else:
        inverse, arrived = problem.exact_inverse(point), False
    null, covariance = problem.start, np.zeros((matrix.shape[1],) * 2)
    covariance[problem.block] = inverse
    unbounded = np.zeros_like(problem.free)
    unbounded[problem.free] = problem.runaways(point, inverse)
    return Solution(
        coef=point.coef,
        covariance=covariance,
        aliased=~problem.free,
        unbounded=unbounded,
        converged=bool(arrived),
        likelihood=point.fit,
        loglik_null=null.fit.loglik,
        score_test=float(null.score @ problem.null_inverse @ null.score),
    )


class _Problem:
    """One objective, and what is known of it where every coefficient is 0."""

    def __init__(self, matrix: Matrix, sets: RiskSets, ridge: Floats) -> None:
        self.matrix, self.sets, self.ridge = matrix, sets, ridge
        eta = np.zeros(matrix.shape[0])
        fit = sets.evaluate(eta)
        squares, square_of_means = moments(matrix, sets, fit)
        at_zero = squares - square_of_means + np.diag(ridge)
        self.free = _independent(at_zero, squares.diagonal())
        self.block = np.ix_(self.free, self.free)
        score = (fit.gradient @ matrix)[self.free]
        self.start = _Point(np.zeros(len(ridge)), eta, fit, fit.loglik, score)
        self.scale = np.sqrt(at_zero.diagonal()[self.free])
        self.null_inverse = self._invert(at_zero)

    def exact_inverse(self, point: _Point) -> Floats:
        return self._invert(information(self.matrix, self.sets, point.fit) + np.diag(self.ridge))

    def climb(self, point: _Point, step: Floats) -> _Point | None:
        """Take as much of `step` as does not lower the objective; None if nothing helps."""
        direction = np.zeros_like(point.coef)
        direction[self.free] = step
        change = self.matrix @ direction
        reach = max(_FIRST_REACH, 2 * np.ptp(point.eta))
        length = reach / max(np.ptp(change), reach)
        slack = _ROUNDING * (abs(point.objective) + self.sets.event_weights.sum())
        for _ in range(_MAX_HALVINGS):
            coef, eta = point.coef + length * direction, point.eta + length * change
            with np.errstate(all="ignore"):
                fit = self.sets.evaluate(eta)
            objective = fit.loglik - float(self.ridge @ coef**2) / 2
            if objective >= point.objective - slack and np.isfinite(fit.inverse_square).all():
                score = fit.gradient @ self.matrix - self.ridge * coef
                return _Point(coef, eta, fit, objective, score[self.free])
            length /= 2
        return None

    def runaways(self, point: _Point, inverse: Floats) -> Bools:
        """Where the likelihood has gone flat, yet Newton's method would still stride on."""
        null_variance = self.null_inverse.diagonal()
        typical_weight = self.sets.event_weights.sum() / self.sets.event_counts.sum()
        striding = (inverse @ point.score) ** 2 > 1e-6 * typical_weight * null_variance
        variance = inverse.diagonal()
        return (striding & (variance > 10 * null_variance)) | (variance > 1e8 * null_variance)

    def _invert(self, curvature: Floats) -> Floats:
        if not self.free.any():
            return np.empty((0, 0))
        scale = np.outer(self.scale, self.scale)
        scaled = curvature[self.block] / scale
        # Along a runaway coefficient the information vanishes, and rounding can turn it negative.
        for lift in _LIFTS:
            factor, failed = lapack.dpotrf(scaled + lift * np.eye(len(scale)))
            if not failed:
                break
        upper = lapack.dpotri(factor)[0]
        inverse: Floats = (upper + np.triu(upper, 1).T) / scale
        return inverse


def _independent(curvature: Floats, size: Floats) -> Bools:
    """The columns that earlier ones do not determine, by a Cholesky pass that skips the others."""
    factor, free, rank = np.zeros_like(curvature), np.zeros(len(curvature), bool), 0
    for j in range(len(curvature)):
        rest = curvature[j, j:] - factor[:rank, j] @ factor[:rank, j:]
        if rest[0] > _ALIASED * size[j] > 0:
            factor[rank, j:] = rest / np.sqrt(rest[0])
            free[j], rank = True, rank + 1
    return free


def _bfgs(inverse: Floats, step: Floats, fall: Floats) -> Floats:
    """Rescale and update an inverse information from a step and the fall in score along it."""
    curvature, pull = step @ fall, inverse @ fall
    implied = fall @ pull
    if curvature <= 0 or implied <= 0:
        return inverse
    # One product does it all, since with thousands of terms each pass over `inverse` is dear.
    pair = np.column_stack([step, step / curvature - pull / implied])
    updated: Floats = blas.dgemm(1.0, pair, pair[:, ::-1].T, curvature / implied, inverse.T)
    return updated.T

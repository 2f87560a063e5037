"""Ridge penalties: the user's own, and the one that steadies a rare competing cause."""

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.risksets import RiskSets
from riskset.models.cox.derivatives import information
from riskset.models.cox.matrix import Matrix
from riskset.models.cox.solver import Solution, maximise

EVENTS_PER_TERM = 5
"""A competing cause with fewer has its coefficients shrunk."""

_STRENGTHS = np.logspace(0, 5, 26)


def penalised(matrix: Matrix, sets: RiskSets, ridge: float) -> Solution:
    """Maximise with a penalty of `ridge` / 2 on each squared coefficient, in its natural unit."""
    if not ridge:
        return maximise(matrix, sets)
    return maximise(matrix, sets, ridge * _units(matrix, sets.weights) ** 2)


def steadied(matrix: Matrix, sets: RiskSets, ridge: float) -> tuple[Solution, float]:
    """A fit that is safe to predict from, and the penalty of at least `ridge` that it took."""
    if sets.event_counts.sum() >= EVENTS_PER_TERM * matrix.shape[1]:
        solution = penalised(matrix, sets, ridge)
        if solution.converged and not solution.unbounded.any():
            return solution, ridge
    ridge = max(ridge, _likeliest_ridge(matrix, sets))
    return penalised(matrix, sets, ridge), ridge


def _units(matrix: Matrix, weights: Floats) -> Floats:
    """Per column: the gap between its values if it has two, else its standard deviation."""
    units = np.empty(matrix.shape[1])
    for j, column in enumerate(matrix.columns()):
        low, high = column.min(), column.max()
        two_valued = ((column == low) | (column == high)).all()
        units[j] = high - low if two_valued else np.sqrt(weights @ column**2 / weights.sum())
    return units


def _likeliest_ridge(matrix: Matrix, sets: RiskSets) -> float:
    """Empirical Bayes: the prior precision under which the score at 0 is most likely."""
    units = _units(matrix, sets.weights)
    units[units == 0] = 1
    # Sampling weights inflate the likelihood, not the evidence.
    weight = (sets.weights[sets.is_event] ** 2).sum() / sets.event_weights.sum()
    null = sets.evaluate(np.zeros(matrix.shape[0]))
    curvature, axes = np.linalg.eigh(information(matrix, sets, null) / np.outer(units, units))
    score = (null.gradient @ matrix / units) @ axes / weight
    posterior = np.maximum(curvature, 0) / weight + _STRENGTHS[:, None]
    evidence = (score**2 / posterior - np.log(posterior / _STRENGTHS[:, None])).sum(axis=1)
    return float(weight * _STRENGTHS[evidence.argmax()])

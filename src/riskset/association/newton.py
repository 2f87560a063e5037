"""Newton's method for a log likelihood that need not be concave."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from riskset.core.arrays import Floats

_MAX_STEPS = 100
_MAX_HALVINGS = 25
_NOISE = 1e-6  # The quadrature moves with the coefficients, so a good step may lose this much.
_STALLED = 1e-4  # Where that noise stops progress, this decrement is within 0.01 SE of the top.
_FLAT = 1e-10


@dataclass(frozen=True)
class Moments:
    """Sensitivity and specificity given the coefficients and the data.

    `with_score`, 2 x coefficients, is how their mean moves with each coefficient.
    """

    mean: Floats
    covariance: Floats
    with_score: Floats


@dataclass(frozen=True)
class Evaluation:
    """A log likelihood and its derivatives at one point, with each group's accuracy there."""

    value: float
    gradient: Floats
    hessian: Floats
    accuracy: tuple[Moments, ...] = ()

    def __add__(self, other: "Evaluation") -> "Evaluation":
        return Evaluation(
            self.value + other.value,
            self.gradient + other.gradient,
            self.hessian + other.hessian,
            self.accuracy + other.accuracy,
        )


Objective: TypeAlias = Callable[[Floats], Evaluation]


@dataclass(frozen=True)
class Maximum:
    """Where a search ended. `point` and `value` take a last small step beyond `at`, unchecked."""

    point: Floats
    at: Evaluation
    value: float
    converged: bool


def maximise(
    objective: Objective,
    start: Floats,
    directions: Floats | None = None,
    *,
    tolerance: float = 1e-8,
    reach: float = np.inf,
) -> Maximum:
    """Climb from `start`, along the orthonormal columns of `directions` if given.

    The search converges when gradient' information⁻¹ gradient is below `tolerance`, and is
    abandoned when a coordinate passes `reach`.
    """
    point, at = start, objective(start)
    gained = np.inf
    for _ in range(_MAX_STEPS):
        axes, curvature = principal_axes(at.hessian, directions)
        slopes = at.gradient @ axes
        decrement = float(slopes @ (slopes / curvature))
        farthest = np.abs(point).max()
        longest = max(1.0, farthest / 2)
        step = axes @ np.clip(slopes / curvature, -longest, longest)
        if decrement < tolerance:
            return Maximum(point + step, at, at.value + decrement / 2, True)
        if decrement < _STALLED and gained < decrement / 10:
            return Maximum(point, at, at.value, True)
        if farthest > reach or gained == -np.inf:
            break
        gained = -np.inf
        for _ in range(_MAX_HALVINGS):
            trial = objective(point + step)
            if trial.value >= at.value - _NOISE:
                point, at, gained = point + step, trial, trial.value - at.value
                break
            step = step / 2
    return Maximum(point, at, at.value, False)


def principal_axes(hessian: Floats, directions: Floats | None = None) -> tuple[Floats, Floats]:
    """The Hessian's eigenvectors, and the size of its curvature along each, never quite 0."""
    reduced = hessian if directions is None else directions.T @ hessian @ directions
    values, vectors = np.linalg.eigh(reduced)
    return vectors if directions is None else directions @ vectors, np.maximum(abs(values), _FLAT)


def inverse_information(hessian: Floats, directions: Floats | None = None) -> Floats:
    """The Wald covariance, enormous wherever the likelihood is flat."""
    axes, curvature = principal_axes(hessian, directions)
    return (axes / curvature) @ axes.T

"""Adaptive integration over sensitivity and specificity.

Given the coefficients, a million rows confine the two to a patch a thousandth wide, or to a thin
diagonal ridge. So the mass is located first: specificity separately at each sensitivity, and
sensitivity by the best of those. Nodes are laid out on the arcsine scale, v = sin²(angle), where
a density that piles up against 1 is smooth.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np

from riskset.core.arrays import Floats, Ints

Range: TypeAlias = tuple[float, float]
"""Where a quantity may lie. Equal ends mean a known value, which is not integrated over."""
LogDensity: TypeAlias = Callable[[Floats, Floats], Floats]
"""A function of two flat arrays: sensitivities, and the specificity beside each."""
_Slices: TypeAlias = Callable[[Floats, Ints], Floats]

ORDER = 32
_SEARCH_ORDER = 12
_MAX_PASSES = 12
_DEPTH = 22.0  # Where the log density is this far below its peak, there is no mass to speak of.
_SETTLED = 0.6  # A pass that keeps more than this share of a window ends the search.
_NEGLIGIBLE = 1e-14


@dataclass(frozen=True)
class Nodes:
    """A distribution of accuracy as weighted points.

    Attributes
    ----------
    points
        Nodes x 2: sensitivity and specificity.
    weights
        They sum to 1.
    log_mass
        The log of the integral, before the weights were scaled.
    """

    points: Floats
    weights: Floats
    log_mass: float

    @cached_property
    def mean(self) -> Floats:
        # Measured from one node, so that a known value comes back to the last digit.
        return self.points[0] + self.weights @ (self.points - self.points[0])

    @cached_property
    def covariance(self) -> Floats:
        centred = self.points - self.mean
        return (centred.T * self.weights) @ centred


def integrate(
    log_density: LogDensity, sensitivity: Range, specificity: Range, floor: float = 1.0
) -> Nodes | None:
    """Integrate where sensitivity + specificity exceeds `floor`; None if there is no mass."""
    if sensitivity[1] + specificity[1] <= floor:
        return None

    def on_grid(a: Floats, b: Floats) -> Floats:
        return log_density(np.repeat(a, b.shape[1]), b.ravel()).reshape(b.shape)

    def across(a: Floats) -> tuple[_Slices, Floats, Floats]:
        lowest = np.maximum(specificity[0], floor - a)
        return lambda b, which: on_grid(a[which], b), lowest, np.full(len(a), specificity[1])

    def best_across(a: Floats, _: Ints) -> Floats:
        if specificity[0] == specificity[1]:
            return on_grid(a[0], np.full((a.shape[1], 1), specificity[0])).T
        return _locate(*across(a[0]))[2][None]

    lowest = max(sensitivity[0], floor - specificity[1])
    a, a_weights = _axis(best_across, np.array([lowest]), np.array([sensitivity[1]]))
    b, b_weights = _axis(*across(a[0]))
    logs = (on_grid(a[0], b) + b_weights + a_weights.T).ravel()
    if not np.isfinite(peak := logs.max()):
        return None
    weights = np.exp(logs - peak)
    kept = weights > _NEGLIGIBLE
    points = np.column_stack([np.repeat(a[0], b.shape[1])[kept], b.ravel()[kept]])
    total = weights.sum()
    return Nodes(points, weights[kept] / total, float(peak + np.log(total)))


def _axis(log_density: _Slices, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Nodes and log weights, a row for each of several one-dimensional integrals."""
    if (lower == upper).all():
        return upper[:, None], np.zeros((len(upper), 1))
    start, stop, _ = _locate(log_density, lower, upper)
    places, weights = _legendre(ORDER)
    width = (stop - start)[:, None]
    angles = start[:, None] + width * places[1:-1]
    return _from_angle(angles), np.log(width * weights * np.sin(2 * angles))


def _locate(log_density: _Slices, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Narrow each window to its mass. Gives the ends as angles, and the highest value met."""
    start, stop = np.arcsin(np.sqrt(lower)), np.arcsin(np.sqrt(upper))
    places = _legendre(_SEARCH_ORDER)[0]
    peak = np.empty(len(start))
    active = np.arange(len(start))
    for _ in range(_MAX_PASSES):
        origin, width = start[active], stop[active] - start[active]
        values = log_density(_from_angle(origin[:, None] + width[:, None] * places[1:-1]), active)
        peak[active] = highest = values.max(axis=1)
        high = values >= highest[:, None] - _DEPTH
        # The neighbour on each side of the high nodes, which may be the window's own end.
        before, after = places[high.argmax(axis=1)], places[-1 - high[:, ::-1].argmax(axis=1)]
        start[active], stop[active] = origin + width * before, origin + width * after
        active = active[after - before <= _SETTLED]
        if not len(active):
            break
    return start, stop, peak


def _from_angle(angles: Floats) -> Floats:
    return np.minimum(np.sin(angles) ** 2, 1 - 2.0**-53)


@cache
def _legendre(order: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes on (0, 1), with 0 and 1 added at the ends, and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return np.concatenate([[0.0], (nodes + 1) / 2, [1.0]]), weights / 2

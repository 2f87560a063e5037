"""Absolute risk from proportional cause-specific hazards.

With competing causes, a patient's risk is a sum over every event time. Over a stretch in which
their hazard is small, that sum is a power series in their rates, whose coefficients all patients
share. So a patient costs a few dozen stretches, however many times there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import comb, factorial

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel, vector_kernel

_MAX_DEGREE = 7
_MAX_TERMS = 130  # With many causes the degree falls to stay within this, and stretches shorten.
_MAX_HAZARD = 0.25  # Over a stretch. At the full degree the series then errs by under 2e-12.
_MAX_ERROR = 1e-7  # In how a stretch's fall in survival is shared among the causes.
_POINTS = _MAX_DEGREE // 2 + 1
_NEGLIGIBLE = 1e-18


@dataclass(frozen=True)
class Baseline:
    """The jumps of each cause's hazard for a patient whose linear predictors are all 0.

    Attributes
    ----------
    times
        Ascending times at which any cause jumps.
    log_jumps
        Causes x times; minus infinity where a cause does not jump.
    """

    times: Floats
    log_jumps: Floats

    def __post_init__(self) -> None:
        if self.log_jumps.ndim != 2 or self.log_jumps.shape[1:] != self.times.shape:
            raise ValueError("A baseline needs one jump per cause and time.")

    @classmethod
    def merge(cls, hazards: Sequence[tuple[Floats, Floats]]) -> "Baseline":
        """Join each cause's event times and log jumps on one time axis."""
        times = np.unique(np.concatenate([own_times for own_times, _ in hazards]))
        log_jumps = np.full((len(hazards), len(times)), -np.inf)
        for row, (own_times, own_jumps) in zip(log_jumps, hazards, strict=True):
            row[np.searchsorted(times, own_times)] = own_jumps
        return cls(times, log_jumps)

    def incidence(self, eta: Floats, times: Floats) -> Floats:
        """Causes x patients x ascending `times`, from `eta` as patients x causes."""
        if eta.shape[1] != len(self.log_jumps):
            raise ValueError("A baseline needs one linear predictor per cause.")
        reached = np.searchsorted(self.times, times, side="right")
        with np.errstate(over="ignore"):
            if len(self.log_jumps) == 1:
                log_hazard = np.logaddexp.accumulate(np.append(-np.inf, self.log_jumps[0]))
                return -np.expm1(-np.exp(log_hazard[reached] + eta))[None]
        log_jumps = self.log_jumps[:, : reached.max(initial=0)]
        log_total = np.logaddexp.reduce(log_jumps, axis=1, initial=-700.0)
        rates = np.exp(np.minimum(eta + log_total, 600.0), order="C")
        return _competing(rates, np.exp(log_jumps.T - log_total, order="C"), reached)


def _competing(rates: Floats, jumps: Floats, reached: Ints) -> Floats:
    """Incidence from each patient's total hazard per cause, and each time's share of that."""
    n_times, n_causes = jumps.shape
    degree, reach = _series_size(n_causes)
    # How finely time is cut depends on the patient alone, so no one else changes their risk.
    needed = np.maximum(rates.max(axis=1) * n_causes / reach, 8)
    pieces = 8 ** np.ceil(np.log2(needed) / 3)
    pieces[pieces * comb(n_causes + degree, degree) > 2 * n_times] = 0  # Jumps are cheaper.
    progress = np.append(0, jumps.mean(axis=1).cumsum())
    incidence = np.empty((n_causes, len(rates), len(reached)))
    for count in np.unique(pieces):
        # The jump that crosses a cut stands alone, since it may be large.
        crossings = np.flatnonzero(np.diff(np.floor(progress * count)))
        cuts = np.unique(np.concatenate([[0], crossings, crossings + 1, reached]))
        series = _monomials(n_causes, degree if count else 0)
        widths = np.add.reduceat(jumps, cuts[:-1])
        moments = _moments(jumps, cuts, widths, *series, *_quadrature())
        rows = np.flatnonzero(pieces == count)
        _follow(incidence, rows, rates, jumps, reached, cuts, widths, moments, reach, *series[:2])
    return incidence


def _series_size(n_causes: int) -> tuple[int, float]:
    """The degree of the series, and the largest hazard over a stretch that it may stand for."""
    degree = max(d for d in range(_MAX_DEGREE + 1) if comb(n_causes + d, d) <= _MAX_TERMS)
    reach = 2 * (_MAX_ERROR * factorial(degree + 1)) ** (1 / (degree + 1))
    return degree, min(reach, _MAX_HAZARD)


@cache
def _monomials(n_causes: int, degree: int) -> tuple[Ints, Ints, Floats]:
    """The terms of exp(-sum(x)): each is an earlier term, times one x, times a factor."""
    terms = [
        term
        for size in range(degree + 1)
        for term in combinations_with_replacement(range(n_causes), size)
    ]
    position = {term: j for j, term in enumerate(terms)}
    return (
        np.array([position[term[:-1]] for term in terms]),
        np.array([0, *(term[-1] for term in terms[1:])]),
        np.array([1, *(-1 / term.count(term[-1]) for term in terms[1:])], np.float64),
    )


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """Points and weights on [0, 1] that integrate a polynomial of the series' degree exactly."""
    points, weights = np.polynomial.legendre.leggauss(_POINTS)
    return (points + 1) / 2, weights / 2


@kernel
def _moments(
    jumps: Floats,
    cuts: Ints,
    widths: Floats,
    parent: Ints,
    variable: Ints,
    factor: Floats,
    points: Floats,
    weights: Floats,
) -> Floats:
    """Stretches x causes x terms: each term integrated against the cause's hazard.

    Hazards are measured from the middle of the stretch, and rise together within a jump.
    """
    n_stretches, n_causes = widths.shape
    moments = np.zeros((n_stretches, n_causes, len(parent)))
    position, at = np.empty(n_causes), np.empty((n_causes, _POINTS))
    terms = np.ones((len(parent), _POINTS))
    for b in range(n_stretches if len(parent) > 1 else 0):
        for c in range(n_causes):
            position[c] = -widths[b, c] / 2
        for k in range(cuts[b], cuts[b + 1]):
            for c in range(n_causes):
                for q in range(_POINTS):
                    at[c, q] = position[c] + points[q] * jumps[k, c]
                position[c] += jumps[k, c]
            for j in range(1, len(parent)):
                for q in range(_POINTS):
                    terms[j, q] = terms[parent[j], q] * at[variable[j], q] * factor[j]
            for c in range(n_causes):
                for j in range(len(parent) if jumps[k, c] > 0 else 0):
                    mean = 0.0
                    for q in range(_POINTS):
                        mean += weights[q] * terms[j, q]
                    moments[b, c, j] += jumps[k, c] * mean
    return moments


@vector_kernel
def _follow(
    incidence: Floats,
    rows: Ints,
    rates: Floats,
    jumps: Floats,
    reached: Ints,
    cuts: Ints,
    widths: Floats,
    moments: Floats,
    reach: float,
    parent: Ints,
    variable: Ints,
) -> None:
    """Share each fall in survival among the causes: a stretch at a time, or else a jump."""
    n_causes = rates.shape[1]
    so_far, parts, terms = np.empty(n_causes), np.empty(n_causes), np.ones(len(parent))
    for i in rows:
        for j in range(1, len(parent)):
            terms[j] = terms[parent[j]] * rates[i, variable[j]]
        so_far[:] = 0.0
        survival, b = 1.0, 0
        for t in range(len(reached)):
            while cuts[b] < reached[t]:
                hazard = 0.0
                for c in range(n_causes):
                    hazard += rates[i, c] * widths[b, c]
                if len(parent) > 1 and hazard <= reach and cuts[b + 1] - cuts[b] > 1:
                    for c in range(n_causes):
                        total = 0.0
                        for j in range(len(parent)):
                            total += terms[j] * moments[b, c, j]
                        parts[c] = rates[i, c] * total
                    survival = _share(survival, hazard, parts, so_far)
                else:
                    for k in range(cuts[b], cuts[b + 1]):
                        if survival < _NEGLIGIBLE:
                            break
                        hazard = 0.0
                        for c in range(n_causes):
                            parts[c] = rates[i, c] * jumps[k, c]
                            hazard += parts[c]
                        survival = _share(survival, hazard, parts, so_far)
                b += 1
            for c in range(n_causes):
                incidence[c, i, t] = min(so_far[c], 1.0)


@kernel
def _share(survival: float, hazard: float, parts: Floats, so_far: Floats) -> float:
    """Add the fall that `hazard` causes to `so_far`, in proportion to `parts`. Returns the rest."""
    fall, whole = -survival * np.expm1(-hazard), 0.0
    for c in range(len(parts)):
        whole += parts[c]
    for c in range(len(parts) if whole > 0 else 0):
        so_far[c] += fall * (parts[c] / whole)
    return survival - fall

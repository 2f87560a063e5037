"""Each patient's state probabilities, from proportional hazards of the transitions."""

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
from riskset.models.baseline import Baseline

_MAX_HAZARD = 0.5  # Up to this, the exponential's series is summed as it stands.
_NEGLIGIBLE = 1e-13
_MAX_LOG = 300.0


def flow(
    baseline: Baseline, pairs: Ints, eta: Floats, initial: Floats, start: float, times: Floats
) -> Floats:
    """States x patients x ascending `times`.

    `pairs` has each transition's source and target, `eta` is patients x transitions, and
    `initial` is patients x states, at `start`.
    """
    if pairs.shape != (eta.shape[1], 2) or len(baseline.log_jumps) != len(pairs):
        raise ValueError("Each transition needs a source, a target and a hazard.")
    if pairs.min() < 0 or pairs.max() >= initial.shape[1]:
        raise ValueError("A transition names a state that the model does not have.")
    later = baseline.times > start
    log_jumps = baseline.log_jumps[:, later].T
    # Only the transitions that occur at a time are listed for it.
    step, which = np.nonzero(np.isfinite(log_jumps))
    bounds = np.searchsorted(step, np.arange(len(log_jumps) + 1))
    links = np.column_stack([pairs[which], which]).astype(np.int64)
    jumps, rates = (np.exp(np.minimum(x, _MAX_LOG)) for x in (log_jumps[step, which], eta))
    reached = np.searchsorted(baseline.times[later], times, "right")
    found = np.empty((initial.shape[1], len(eta), len(times)))
    _follow(found, initial, np.ascontiguousarray(rates), jumps, links, bounds, reached)
    return found.clip(0, 1, out=found)


@kernel
def _follow(
    found: Floats,
    initial: Floats,
    rates: Floats,
    jumps: Floats,
    links: Ints,
    bounds: Ints,
    reached: Ints,
) -> None:
    """Multiply each patient's probabilities by the exponential of each time's hazards."""
    size = len(found)
    p, term, flows = np.empty(size), np.empty(size), np.empty(rates.shape[1])
    hazards = np.empty(rates.shape[1])
    for i in range(len(rates)):
        for s in range(size):
            p[s] = initial[i, s]
        k = 0
        for t in range(len(reached)):
            while k < reached[t]:
                first, count, total = bounds[k], bounds[k + 1] - bounds[k], 0.0
                for j in range(count):
                    hazards[j] = rates[i, links[first + j, 2]] * jumps[first + j]
                    total += hazards[j]
                if total <= _MAX_HAZARD:
                    _series(p, hazards, links, first, count, total, term, flows)
                else:
                    _squared(p, hazards, links, first, count, total, term, flows)
                k += 1
            for s in range(size):
                found[s, i, t] = p[s]


@kernel
def _series(
    p: Floats,
    hazards: Floats,
    links: Ints,
    first: int,
    count: int,
    total: float,
    term: Floats,
    flows: Floats,
) -> None:
    """Take one step by the power series. Every term only moves probability, so its sum holds."""
    for s in range(len(p)):
        term[s] = p[s]
    order, bound = 1, 1.0
    while bound > _NEGLIGIBLE:
        for j in range(count):
            flows[j] = term[links[first + j, 0]] * hazards[j] / order
        for s in range(len(p)):
            term[s] = 0.0
        for j in range(count):
            term[links[first + j, 0]] -= flows[j]
            term[links[first + j, 1]] += flows[j]
        for s in range(len(p)):
            p[s] += term[s]
        order += 1
        bound *= 2 * total / order


@kernel
def _squared(
    p: Floats,
    hazards: Floats,
    links: Ints,
    first: int,
    count: int,
    total: float,
    term: Floats,
    flows: Floats,
) -> None:
    """Take one large step: find the matrix of a small part of it, and square that repeatedly."""
    size, halvings = len(p), 0
    while total > _MAX_HAZARD:
        total, halvings = total / 2, halvings + 1
        for j in range(count):
            hazards[j] /= 2
    matrix, square = np.zeros((size, size)), np.empty((size, size))
    for a in range(size):
        matrix[a, a] = 1.0
        _series(matrix[a], hazards, links, first, count, total, term, flows)
    for _ in range(halvings):
        for a in range(size):
            _product(matrix[a], matrix, square[a])
        matrix, square = square, matrix
    _product(p, matrix, term)
    for s in range(size):
        p[s] = term[s]


@kernel
def _product(p: Floats, matrix: Floats, result: Floats) -> None:
    """Probabilities times a transition matrix, rescaled so that rounding cannot compound."""
    total = 0.0
    for b in range(len(p)):
        result[b] = 0.0
        for a in range(len(p)):
            result[b] += p[a] * matrix[a, b]
        total += result[b]
    for b in range(len(p)):
        result[b] /= total

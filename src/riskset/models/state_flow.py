"""Each patient's state probabilities, from proportional hazards of the transitions."""

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
from riskset.models.baseline import Baseline

_MAX_HAZARD = 0.5  # Up to this, the exponential's series is summed as it stands.
_NEGLIGIBLE = 1e-13
_MAX_LOG = 300.0
_BLOCK = 256
_SOURCE, _TARGET, _TRANSITION = range(3)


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
    for first in range(0, len(eta), _BLOCK):
        block = slice(first, first + _BLOCK)
        p, own = initial[block].T.copy(), rates[block].T.copy()
        found[:, block] = _follow(p, own, jumps, links, bounds, reached)
    return found.clip(0, 1, out=found)


@kernel
def _follow(
    p: Floats, rates: Floats, jumps: Floats, links: Ints, bounds: Ints, reached: Ints
) -> Floats:
    """Multiply the probabilities by the exponential of each time's hazards.

    Patients are the last axis throughout, so that the inner loops use SIMD.
    """
    size, n = p.shape
    found, work = np.empty((size, n, len(reached))), np.empty((2 * size + 1, n))
    hazards, total = np.empty(rates.shape), np.empty(n)
    k = 0
    for t in range(len(reached)):
        while k < reached[t]:
            now = links[bounds[k] : bounds[k + 1]]
            total[:] = 0.0
            for j in range(len(now)):
                jump, which = jumps[bounds[k] + j], now[j, _TRANSITION]
                for i in range(n):
                    hazards[j, i] = rates[which, i] * jump
                    total[i] += hazards[j, i]
            for i in range(n):
                if total[i] > _MAX_HAZARD:
                    _large_step(p, i, hazards, total[i], now)
                    total[i] = 0.0
            _series(p, hazards, total, now, work)
            k += 1
        for s in range(size):
            for i in range(n):
                found[s, i, t] = p[s, i]
    return found


@kernel
def _series(p: Floats, hazards: Floats, total: Floats, links: Ints, work: Floats) -> None:
    """Take one step by the power series. Every term only moves probability, so its sum holds.

    Each patient gets the terms that their own `total` needs, and none if it is 0.
    """
    size, n = p.shape
    term, following, bound = work[:size], work[size : 2 * size], work[2 * size]
    for s in range(size):
        for i in range(n):
            term[s, i], following[s, i] = p[s, i], 0.0
    for i in range(n):
        bound[i] = 2 * total[i]
    order, unfinished = 1, n
    while unfinished:
        scale = 1 / order
        for j in range(len(links)):
            source, target = links[j, _SOURCE], links[j, _TARGET]
            for i in range(n):
                moved = term[source, i] * hazards[j, i] * (scale if bound[i] > _NEGLIGIBLE else 0.0)
                following[source, i] -= moved
                following[target, i] += moved
        for s in range(size):
            for i in range(n):
                p[s, i] += following[s, i]
                term[s, i], following[s, i] = following[s, i], 0.0
        order, unfinished = order + 1, 0
        scale = 2 / order
        for i in range(n):
            bound[i] *= total[i] * scale
            unfinished += bound[i] > _NEGLIGIBLE


@kernel
def _large_step(p: Floats, i: int, hazards: Floats, total: float, links: Ints) -> None:
    """Take one patient's step: find the matrix of a small part of it, and square that."""
    size, halvings, share = len(p), 0, 1.0
    while total * share > _MAX_HAZARD:
        share, halvings = share / 2, halvings + 1
    # Column a follows someone who starts in state a, and the last column is the patient.
    matrix, small = np.zeros((size, size + 1)), np.empty((len(links), size + 1))
    totals = np.zeros(size + 1)
    for a in range(size):
        matrix[a, a], matrix[a, size], totals[a] = 1.0, p[a, i], total * share
    for j in range(len(links)):
        small[j] = hazards[j, i] * share
    _series(matrix, small, totals, links, np.empty((2 * size + 1, size + 1)))
    for _ in range(halvings):
        _apply(matrix, 0, size)
    _apply(matrix, size, size + 1)
    for s in range(size):
        p[s, i] = matrix[s, size]


@kernel
def _apply(matrix: Floats, first: int, stop: int) -> None:
    """Multiply some columns by the square part, rescaled so that rounding cannot compound."""
    size, before = len(matrix), matrix.copy()
    for column in range(first, stop):
        total = 0.0
        for b in range(size):
            matrix[b, column] = 0.0
            for a in range(size):
                matrix[b, column] += before[b, a] * before[a, column]
            total += matrix[b, column]
        for b in range(size):
            matrix[b, column] /= total

"""Each patient's state probabilities, from proportional hazards of the transitions.

They are a product of matrix exponentials, one for each event time. Over a run of times with little
hazard, that product is a power series in the patient's rates, with coefficients that all patients
share. So a patient costs at most some hundreds of runs, however many times there are.

A term of the series is a *word*: a sequence of transitions, each leaving the target or the source
of the one before. Its coefficient is the integral of their hazards, taken in that order. Over a run
of hazard h, the words of more than d transitions move at most (2h)^(d+1) / (2 (d+1)!) of the
probability, and later times never enlarge an error.
"""

from collections.abc import Iterator
from functools import cache
from math import factorial

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
from riskset.curves.steps import nudged
from riskset.models.baseline import Baseline

TOLERANCE = 1e-6
"""The most by which the runs can change a probability."""

_FEW_TIMES = 1000  # Up to this many, every time is taken by itself.
_RUN_HAZARDS = 0.5 ** np.arange(1, 21)  # Per run, for a patient whose rates are all 1.
_MIN_LENGTH, _MAX_LENGTH = 3, 8
_ENOUGH_WORDS = 150  # With longer words a run costs more than is saved by having fewer runs.
_WORDS_PER_JUMP = 30  # How many words cost as much as one jump taken by itself.
_MAX_HAZARD = 0.5  # Up to this, the exponential's series is summed as it stands.
_NEGLIGIBLE = 1e-13
_MAX_LOG = 300.0
_BLOCK = 256
_SOURCE, _TARGET, _TRANSITION, _LENGTH, _PARENT, _SIGN = range(6)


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
    ends = np.maximum.accumulate(nudged(np.append(start, times)))
    passed = np.searchsorted(baseline.times, ends, "right")
    log_jumps, reached = baseline.log_jumps[:, passed[0] : passed[-1]].T, passed[1:] - passed[0]
    jumps, rates = (np.exp(np.minimum(x, _MAX_LOG), order="C") for x in (log_jumps, eta))
    links = np.ascontiguousarray(pairs, np.int64)
    words = _words(tuple(map(tuple, links.tolist())))
    found = np.empty((initial.shape[1], len(eta), len(times)))
    for rows, runs in _plans(rates, jumps, reached, words):
        coefs = _integrals(jumps, runs, words)
        for block in np.split(rows, range(_BLOCK, len(rows), _BLOCK)):
            p, own = initial[block].T.copy(), rates[block].T.copy()
            found[:, block] = _follow(p, own, jumps, links, reached, runs, coefs, words)
    return found.clip(0, 1, out=found)


@cache
def _words(pairs: tuple[tuple[int, int], ...]) -> Ints:
    """A row per word: its last transition, its length, the word that it extends, and its sign.

    A word comes straight before all that extend it. Those of one transition have the parent -1.
    """
    signs: dict[tuple[int, ...], int] = {(j,): 1 for j in range(len(pairs))}
    longest = signs
    for length in range(2, _MAX_LENGTH + 1):
        if length > _MIN_LENGTH and len(signs) >= _ENOUGH_WORDS:
            break
        # A transition adds probability to its target, and takes it from its source.
        longest = {
            (*word, j): sign if source == pairs[word[-1]][_TARGET] else -sign
            for word, sign in longest.items()
            for j, (source, _) in enumerate(pairs)
            if source in pairs[word[-1]]
        }
        signs = signs | longest
    row = {word: k for k, word in enumerate(sorted(signs))}
    return np.array([(*pairs[w[-1]], w[-1], len(w), row.get(w[:-1], -1), signs[w]) for w in row])


def _plans(rates: Floats, jumps: Floats, reached: Ints, words: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Groups of patients, with the first and stop of the longest runs that `TOLERANCE` allows them.

    A patient's group depends on their own rates alone, so no one else changes their result.
    """
    power = int(words[:, _LENGTH].max()) + 1
    limit = (2 * TOLERANCE * factorial(power)) ** (1 / power) / 2
    hazards = np.vstack([np.zeros(jumps.shape[1]), np.minimum(jumps, 1).cumsum(axis=0)])
    clock, n_jumps = hazards.sum(axis=1), np.append(0, (jumps > 0).sum(axis=1).cumsum())
    waiting = np.arange(len(rates))
    for hazard in _RUN_HAZARDS if len(jumps) > _FEW_TIMES else ():
        # The time that crosses a cut stands alone, since its jumps may be large.
        crossings = np.flatnonzero(np.diff(np.floor(clock / hazard)))
        cuts = np.unique(np.concatenate([[0], crossings, crossings + 1, reached]))
        worthwhile = (np.diff(cuts) > 1) & (_WORDS_PER_JUMP * np.diff(n_jumps[cuts]) > len(words))
        if not (len(waiting) and worthwhile.any()):
            break
        # By Minkowski's inequality, this bounds each patient's sum of h ** power over the runs.
        sizes = np.linalg.norm(np.diff(hazards[cuts], axis=0)[worthwhile], power, axis=0)
        served = (rates[waiting] * (sizes + _NEGLIGIBLE)).sum(axis=1) <= limit
        if served.any():
            yield waiting[served], np.column_stack([cuts[:-1], cuts[1:]])[worthwhile]
        waiting = waiting[~served]
    if len(waiting):
        yield waiting, np.empty((0, 2), np.int64)


@kernel
def _integrals(jumps: Floats, runs: Ints, words: Ints) -> Floats:
    """Runs x words: the coefficients, without their signs."""
    coefs = np.zeros((len(runs), len(words)))
    for run in range(len(runs)):
        for k in range(runs[run, 0], runs[run, 1]):
            for w in range(len(words) - 1, -1, -1):
                # Any ending of the word can happen within this time, after the rest of it.
                rest, within, length = w, 1.0, 1
                while rest >= 0 and jumps[k, words[rest, _TRANSITION]] > 0:
                    within *= jumps[k, words[rest, _TRANSITION]] / length
                    rest, length = words[rest, _PARENT], length + 1
                    coefs[run, w] += within * (coefs[run, rest] if rest >= 0 else 1.0)
    return coefs


@kernel
def _follow(
    p: Floats,
    rates: Floats,
    jumps: Floats,
    links: Ints,
    reached: Ints,
    runs: Ints,
    coefs: Floats,
    words: Ints,
) -> Floats:
    """Take the probabilities through each run, and through each time between the runs.

    Patients are the last axis throughout, so that the inner loops use SIMD.
    """
    size, n = p.shape
    found, work = np.empty((size, n, len(reached))), np.empty((2 * size + _MAX_LENGTH, n))
    hazards, total, now = np.empty(rates.shape), np.empty(n), links.copy()
    k = run = 0
    for t in range(len(reached)):
        while k < reached[t]:
            if run < len(runs) and k == runs[run, 0]:
                _leap(p, rates, links, coefs[run], words, hazards, work)
                k, run = runs[run, 1], run + 1
            else:
                _step(p, rates, links, jumps[k], now, hazards, total, work)
                k += 1
        for s in range(size):
            for i in range(n):
                found[s, i, t] = p[s, i]
    return found


@kernel
def _leap(
    p: Floats, rates: Floats, links: Ints, coefs: Floats, words: Ints, moved: Floats, terms: Floats
) -> None:
    """Take one run. `terms` has the latest word of each length: its rates x its first state's p."""
    n = p.shape[1]
    moved[:] = 0.0
    for w in range(len(words)):
        j, length, coef = words[w, _TRANSITION], words[w, _LENGTH], words[w, _SIGN] * coefs[w]
        before = terms[length - 1] if length > 1 else p[words[w, _SOURCE]]
        for i in range(n):
            term = before[i] * rates[j, i]
            terms[length, i] = term
            moved[j, i] += coef * term
    for j in range(len(links)):
        source, target = links[j, _SOURCE], links[j, _TARGET]
        for i in range(n):
            p[source, i] -= moved[j, i]
            p[target, i] += moved[j, i]


@kernel
def _step(
    p: Floats,
    rates: Floats,
    links: Ints,
    jumps: Floats,
    now: Ints,
    hazards: Floats,
    total: Floats,
    work: Floats,
) -> None:
    """Multiply by the exponential of one time's hazards. `now` lists the links that jump."""
    total[:] = 0.0
    count = 0
    for j in range(len(links)):
        jump = jumps[j]
        if jump > 0:
            now[count, _SOURCE], now[count, _TARGET] = links[j, _SOURCE], links[j, _TARGET]
            for i in range(len(total)):
                hazards[count, i] = rates[j, i] * jump
                total[i] += hazards[count, i]
            count += 1
    for i in range(len(total)):
        if total[i] > _MAX_HAZARD:
            _large_step(p, i, hazards, total[i], now[:count])
            total[i] = 0.0
    _series(p, hazards, total, now[:count], work)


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

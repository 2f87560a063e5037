"""The Aalen-Johansen product, and its infinitesimal-jackknife variance, in one sweep over time.

Each patient has an influence u on the state probabilities. At each time it becomes u T + d, where
T is that time's transition matrix and the drift d is shared by all who are at risk in one state.
So the sum of u'u, which is the covariance, follows from the sum of u in each state. A patient's
own u is needed only when they enter or leave a state, and is then carried across the times between
by products of those steps, which are joined as they are used. No matrix is inverted, so a state
may empty.
"""

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.jit import kernel
from riskset.curves.steps import Timeline
from riskset.curves.transitions import Stays

MAX_CELLS = 100_000_000

_FIRST, _LAST, _PATIENT, _SOURCE, _TARGET = range(5)


class Occupancy:
    """One group's state probabilities.

    Attributes
    ----------
    times
        The distinct times at which a stay ends.
    estimate, se
        Times x states, after a first row for the origin.
    at_risk, leaving
        Times x states: the stays under way, and those that end in a transition.
    """

    def __init__(self, stays: Stays, patients: Ints, initial: Ints) -> None:
        """The origin has the shares of the `initial` states, which are those of `patients`."""
        line, size = Timeline(stays.y, None), len(stays.states)
        assert line.first is not None
        self.stays, self.times = stays, line.times
        if len(line.times) * size**2 > MAX_CELLS:
            raise InputError(
                f"{len(line.times):,} distinct times are too many for {size} states. "
                "Round the times, or merge states."
            )

        def tally(when: Ints, which: Ints | slice = slice(None)) -> Ints:
            cells = (when * size + stays.source)[which]
            return np.bincount(cells, minlength=len(line.times) * size).reshape(-1, size)

        ending = tally(line.last)
        self.at_risk = np.cumsum(tally(line.first) - ending, axis=0) + ending
        self.leaving = tally(line.last, np.flatnonzero(stays.y["event"]))

        self.estimate, variance = np.empty((2, len(line.times) + 1, size))
        self.estimate[0] = np.bincount(initial, minlength=size) / len(initial)
        influence = np.zeros((stays.patient.max() + 1, size))
        influence[patients] = (np.eye(size)[initial] - self.estimate[0]) / len(initial)
        covariance = influence.T @ influence
        variance[0] = covariance.diagonal()
        rows = np.column_stack([line.first, line.last, stays.patient, stays.source, stays.target])
        joining, ending = (rows[np.argsort(when)] for when in (line.first, line.last))
        _sweep(joining, ending, self.at_risk, influence, covariance, self.estimate, variance)
        self.estimate = np.minimum(self.estimate, 1)
        certain = (self.estimate > 0).sum(axis=1, keepdims=True) == 1
        self.se = np.where(certain | (self.estimate == 0), 0, np.sqrt(np.maximum(variance, 0)))


@kernel
def _sweep(
    joining: Ints,
    ending: Ints,
    at_risk: Ints,
    influence: Floats,
    covariance: Floats,
    estimate: Floats,
    variance: Floats,
) -> None:
    """Fill `estimate` and `variance` from their first rows. Stays come in two orders."""
    n_times, size = at_risk.shape
    # Step k takes an influence from before time k to before time reach[k]: T, above the drifts.
    steps, reach = np.zeros((n_times, 2 * size, size)), np.arange(1, n_times + 1)
    known_at = np.zeros(len(influence), np.int64)
    sums, scratch = np.zeros((size, size)), np.empty((2 * size, size))
    joined = ended = 0
    for k in range(n_times):
        while joined < len(joining) and joining[joined, _FIRST] == k:
            i, source = joining[joined, _PATIENT], joining[joined, _SOURCE]
            _carry(influence, i, size, known_at[i], k, steps, reach, scratch)
            for b in range(size):
                sums[source, b] += influence[i, b]
            joined += 1
        stop = ended
        while stop < len(ending) and ending[stop, _LAST] == k:
            steps[k, ending[stop, _SOURCE], ending[stop, _TARGET]] += 1
            stop += 1
        _complete(steps, k, at_risk, estimate)
        _spread(steps, k, at_risk, sums, covariance, scratch)
        for row in range(ended, stop):
            i, source, target = ending[row, _PATIENT], ending[row, _SOURCE], ending[row, _TARGET]
            _carry(influence, i, source, ending[row, _FIRST], k + 1, steps, reach, scratch)
            known_at[i] = k + 1
            for b in range(size):
                sums[source, b] -= influence[i, b]
            if target != source:
                _move(influence, i, source, -estimate[k, source] / at_risk[k, source], covariance)
                _move(influence, i, target, estimate[k, source] / at_risk[k, source], covariance)
        ended = stop
        for b in range(size):
            variance[k + 1, b] = covariance[b, b]


@kernel
def _complete(steps: Floats, k: int, at_risk: Ints, estimate: Floats) -> None:
    """Turn step k's counts into its transition matrix and drifts, and take the step."""
    size = at_risk.shape[1]
    for b in range(size):
        estimate[k + 1, b] = 0.0
    for a in range(size):
        count = max(at_risk[k, a], 1)
        steps[k, a, a] = count
        for b in range(size):
            if b != a:
                steps[k, a, a] -= steps[k, a, b]
        for b in range(size):
            steps[k, a, b] /= count
            steps[k, size + a, b] = estimate[k, a] / count * ((a == b) - steps[k, a, b])
            estimate[k + 1, b] += estimate[k, a] * steps[k, a, b]


@kernel
def _spread(
    steps: Floats, k: int, at_risk: Ints, sums: Floats, covariance: Floats, scratch: Floats
) -> None:
    """Take the covariance and each state's sum of influences through step k."""
    size = len(sums)
    for a in range(size):
        for b in range(size):
            scratch[a, b] = scratch[size + a, b] = 0.0
            for c in range(size):
                scratch[a, b] += covariance[a, c] * steps[k, c, b]
                scratch[size + a, b] += sums[a, c] * steps[k, c, b]
            # With half the drift added, the two cross terms below include its square.
            scratch[size + a, b] += at_risk[k, a] * steps[k, size + a, b] / 2
    for a in range(size):
        for b in range(size):
            total = 0.0
            for c in range(size):
                total += steps[k, c, a] * scratch[c, b]
                total += steps[k, size + c, a] * scratch[size + c, b]
                total += scratch[size + c, a] * steps[k, size + c, b]
            covariance[a, b] = total
            sums[a, b] = scratch[size + a, b] + at_risk[k, a] * steps[k, size + a, b] / 2


@kernel
def _move(influence: Floats, i: int, state: int, change: float, covariance: Floats) -> None:
    """Change one element of a patient's influence, and the covariance with it."""
    for b in range(len(covariance)):
        covariance[state, b] += change * influence[i, b]
        covariance[b, state] += change * influence[i, b]
    covariance[state, state] += change * change
    influence[i, state] += change


@kernel
def _carry(
    influence: Floats,
    i: int,
    state: int,
    k: int,
    now: int,
    steps: Floats,
    reach: Ints,
    scratch: Floats,
) -> None:
    """Bring a patient's influence from before time k to before `now`.

    A `state` past the last means that they were not observed in between, and so do not drift.
    """
    size = influence.shape[1]
    while k < now:
        after = reach[k]
        if after < now:  # Joining two steps halves the way for whoever follows.
            for a in range(2 * size):
                for b in range(size):
                    scratch[a, b] = steps[after, a, b] if a >= size else 0.0
                    for c in range(size):
                        scratch[a, b] += steps[k, a, c] * steps[after, c, b]
                for b in range(size):
                    steps[k, a, b] = scratch[a, b]
            reach[k] = reach[after]
        for b in range(size):
            scratch[0, b] = steps[k, size + state, b] if state < size else 0.0
            for c in range(size):
                scratch[0, b] += influence[i, c] * steps[k, c, b]
        for b in range(size):
            influence[i, b] = scratch[0, b]
        k = reach[k]

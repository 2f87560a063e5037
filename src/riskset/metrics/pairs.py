"""Counting concordant pairs in O(n log n), with the sorting kept apart for reuse.

Event times are numbered, and each row is a case at one of those numbers, a control for a run
of them, or both. A sweep in order of score over a Fenwick tree of the numbers then gives every
row the weight of its lower-scored partners.

    pairs = ComparablePairs.of(y, cause)   # once per outcome
    ranked = pairs.rank(score)             # once per score
    ranked.concordance(bootstrap_counts)   # once per resample

Nothing here checks its input; `concordance` does.
"""

from dataclasses import dataclass

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.jit import kernel
from riskset.core.outcome import Outcome
from riskset.curves.steps import COMPETING, EVENT, Timeline

_ROUNDING = 1e-13  # The share of all pairs that running sums of weights can leave behind.


@dataclass(frozen=True)
class ComparablePairs:
    """Row i is a case at `slot[i]` (-1 if never) and a control in `first[i]:stop[i]`."""

    slot: Ints
    first: Ints
    stop: Ints
    n_slots: int

    @classmethod
    def of(
        cls, y: Outcome, cause: int, strata: Ints | None = None, *, keep_competing: bool = True
    ) -> "ComparablePairs":
        """Harrell's pairs; a row with a competing event, if kept, stays a control to the end."""
        line = Timeline(y, cause)
        is_case, n_times = line.kind == EVENT, len(line.times)
        start = np.zeros_like(line.last) if line.first is None else line.first
        end = line.last + ~is_case  # A case is no control at its own time.
        if keep_competing:
            end[line.kind == COMPETING] = n_times
        if strata is None:
            earlier = np.append(0, np.cumsum(np.bincount(end[is_case], minlength=n_times) > 0))
            first, stop, n_slots = earlier[start], earlier[end], int(earlier[-1])
        else:  # Lay the strata end to end on one clock.
            origin = strata.astype(np.int64) * n_times
            # Asked for counts, NumPy sorts, which is ten times as fast as its hashing.
            slots = np.unique((origin + end)[is_case], return_counts=True)[0]
            first, stop = np.searchsorted(slots, [origin + start, origin + end])
            n_slots = len(slots)
        return cls(np.where(is_case, stop, -1), first, stop, n_slots)

    def rank(self, score: Floats) -> "RankedPairs":
        """Sort by a score, higher for an earlier event."""
        return RankedPairs(self, score)


@dataclass(frozen=True)
class Tally:
    """Weighted pairs, in all or per row. Tied means tied on the score."""

    concordant: Floats
    tied: Floats
    comparable: Floats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.concordant + other.concordant,
            self.tied + other.tied,
            self.comparable + other.comparable,
        )

    @property
    def share(self) -> float:
        """The share of pairs in the right order, ties counting half."""
        share = (self.concordant.sum() + self.tied.sum() / 2) / self.comparable.sum()
        return min(max(float(share), 0.0), 1.0)

    def influence(self, share: float) -> Floats:
        """Per row, how far its pairs exceed that share."""
        return self.concordant + self.tied / 2 - share * self.comparable


class RankedPairs:
    """Comparable pairs sorted by one score.

    `concordance` takes weights in the caller's order. The other methods take and return rows
    in order of score, which is `order`.
    """

    def __init__(self, pairs: ComparablePairs, score: Floats) -> None:
        self.order = np.argsort(score)
        self._score = score[self.order]
        self._n_slots = pairs.n_slots
        self._slot, self._first, self._stop = (
            # Narrow integers halve the cache misses of these gathers.
            column.astype(np.int32)[self.order]
            for column in (pairs.slot, pairs.first, pairs.stop)
        )
        self._is_case = self._slot >= 0

    def concordance(self, weights: Floats | None = None) -> float:
        """The estimate alone; bootstrap counts may serve as weights."""
        ordered = np.ones(len(self.order)) if weights is None else weights[self.order]
        ordered = ordered.astype(np.float64, copy=False)
        tally = self.as_controls(ordered, ordered)
        require_pairs(tally, ordered.sum() ** 2)
        return tally.share

    def as_controls(self, case_weights: Floats, control_weights: Floats) -> Tally:
        """Per row, the pairs in which it is the control."""
        lower, tied, total = self._sweep(
            self._slot, case_weights * self._is_case, self._first, self._stop, control_weights
        )
        return Tally(total - lower - tied, tied, total)

    def as_cases(self, case_weights: Floats, control_weights: Floats) -> Tally:
        """Per row, the pairs in which it is the case."""
        # Counted from the end, a case's partners stop before it, unless they also start there.
        end, start = np.int32(self._n_slots), np.zeros_like(self._slot)
        reach, wanted = end - self._slot, case_weights * self._is_case
        sums = self._sweep(end - self._stop, control_weights, start, reach, wanted)
        if self._first.any():
            late = control_weights * (self._first > 0)
            sums -= self._sweep(end - self._first, late, start, reach, wanted)
        return Tally(*sums)

    def simultaneous(self, weights: Floats) -> tuple[float, float]:
        """Pairs of cases at one time: those with different scores, and those with the same."""
        cases = np.flatnonzero(self._is_case)
        slot, mass = self._slot[cases], weights[cases]
        _, tied, total = _sweep(self._score[cases], slot, mass, slot, slot + 1, mass, self._n_slots)
        return float((total - tied).sum() / 2), float((tied - mass**2).sum() / 2)

    def _sweep(self, slot: Ints, mass: Floats, first: Ints, stop: Ints, scale: Floats) -> Floats:
        return _sweep(self._score, slot, mass, first, stop, scale, self._n_slots)


def require_pairs(tally: Tally, all_pairs: float) -> None:
    """Refuse to estimate from no pairs."""
    if tally.comparable.sum() <= _ROUNDING * all_pairs:
        raise InputError(
            "Concordance is undefined: no pair of rows is comparable. It needs a row with the "
            "event while another, in the same stratum, is known not to have had it."
        )


@kernel
def _sweep(
    score: Floats, slot: Ints, mass: Floats, first: Ints, stop: Ints, scale: Floats, n_slots: int
) -> Floats:
    """Per row, `scale` x the mass in slots `first:stop` with a lower, an equal and any score."""
    n = len(score)
    sums = np.zeros((3, n))
    tree, running = np.zeros(n_slots + 2), np.zeros(n_slots + 2)
    start = 0
    while start < n:
        end = start + 1
        while end < n and score[end] == score[start]:
            end += 1
        for i in range(start, end):
            if scale[i] != 0:
                sums[0, i] = scale[i] * _between(tree, first[i], stop[i])
        for i in range(start, end):
            if mass[i] != 0:
                node = slot[i] + 1
                running[node] += mass[i]
                while node < len(tree):
                    tree[node] += mass[i]
                    node += node & -node
        for i in range(start, end):
            if end == start + 1:
                if first[i] <= slot[i] < stop[i]:
                    sums[1, i] = scale[i] * mass[i]
            elif scale[i] != 0:
                sums[1, i] = scale[i] * _between(tree, first[i], stop[i]) - sums[0, i]
        start = end
    for k in range(1, len(running)):
        running[k] += running[k - 1]
    for i in range(n):
        sums[2, i] = scale[i] * (running[stop[i]] - running[first[i]])
    return sums


@kernel
def _between(tree: Floats, first: int, stop: int) -> float:
    total = 0.0
    while stop > first:
        total += tree[stop]
        stop &= stop - 1
    while first > stop:
        total -= tree[first]
        first &= first - 1
    return total

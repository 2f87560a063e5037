"""Counts at each distinct time, and the variance of sums over those times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.outcome import TIE_TOLERANCE, Outcome, entry_of

CENSORED, EVENT, COMPETING = range(3)
_FEW_AT_RISK = 10


def ratio(top: Floats | float, bottom: Floats) -> Floats:
    """The quotient, or 0 where `bottom` is not positive."""
    result = np.zeros(np.broadcast_shapes(np.shape(top), bottom.shape))
    np.divide(top, bottom, out=result, where=bottom > 0)
    return result


def lagged(values: Floats, first: float) -> Floats:
    """A step function's values just before each of its times."""
    shifted = np.full_like(values, first)
    shifted[..., 1:] = values[..., :-1]
    return shifted


def nudged(times: Floats, direction: int = 1) -> Floats:
    """Times moved just past any that differ from them only by rounding."""
    return times * (1 + direction * TIE_TOLERANCE * (times != np.round(times)))


def to_end(values: Floats) -> Floats:
    """The sum from each position to the end."""
    return np.cumsum(values[::-1])[::-1]


def weighted_counts(index: Ints, weights: Floats | None, size: int) -> Floats:
    """The weight at each index below `size`."""
    return np.bincount(index, weights, size).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Steps:
    """Weighted counts by time (the last axis), and the estimates that follow from them.

    `survivors` are those at risk who have no event then, the censored included.
    """

    survivors: Floats
    censored: Floats
    events: Floats
    competing: Floats

    @cached_property
    def at_risk(self) -> Floats:
        return self.survivors + self.events + self.competing

    @cached_property
    def survival(self) -> Floats:
        """Kaplan-Meier: the chance of being free of every cause."""
        hazard = ratio(self.events + self.competing, self.at_risk)
        return np.cumprod(1 - hazard, axis=-1, dtype=np.float64)

    @cached_property
    def mass(self) -> Floats:
        """The probability that one unit of weight at risk stands for."""
        return ratio(lagged(self.survival, 1), self.at_risk)

    @cached_property
    def incidence(self) -> Floats:
        """Aalen-Johansen: the chance of having had the cause of interest."""
        return np.minimum(np.cumsum(self.mass * self.events, axis=-1), 1)


class Timeline:
    """The rows of an outcome, placed once among its distinct exit times.

    Row i is at risk at `times[first[i]]` to `times[last[i]]` inclusive, and `kind[i]` says how
    it leaves. Without a `cause`, every cause is the event.
    """

    def __init__(self, y: Outcome, cause: int | None) -> None:
        self.times, self.last = _number(np.ascontiguousarray(y["time"]))
        entry = entry_of(y)
        self.first = None if entry is None else np.searchsorted(self.times, entry, "right")
        self.kind = (y["event"] > 0).astype(np.int64)
        if cause is not None:
            self.kind += (y["event"] > 0) & (y["event"] != cause)
        self._cell = self.kind * len(self.times) + self.last

    def count(self, weights: Floats | None = None) -> Steps:
        """Who is at risk and who leaves at each time."""
        leaving = weighted_counts(self._cell, weights, 3 * len(self.times)).reshape(3, -1)
        staying = self.staying(weights)
        if weights is not None and self.first is not None:
            # Entries and exits cancel only up to rounding, so find the empty sets by counting.
            staying[self.staying(np.sign(weights)) == 0] = 0
        return Steps(staying + leaving[CENSORED], *leaving)

    def thin_start(self, until: float = np.inf) -> tuple[float, int] | None:
        """The last event among a few early entrants that sways all that follows, and how few."""
        if self.first is None or not self.first.any():
            return None
        counts = self.count()
        at_risk, survivors = counts.at_risk, counts.survivors
        most_later = np.append(np.maximum.accumulate(at_risk[::-1])[-2::-1], 0)
        few = (at_risk < _FEW_AT_RISK) & (most_later >= _FEW_AT_RISK * at_risk)
        emptied = (survivors == 0) & (most_later > 0)
        found = np.flatnonzero((few | emptied) & (survivors < at_risk) & (self.times <= until))
        return (float(self.times[found[-1]]), int(at_risk[found[-1]])) if len(found) else None

    def staying(self, values: Floats | None) -> Floats:
        """Per time, the sum of `values` over the rows at risk that leave later."""
        change = weighted_counts(self.last, values, len(self.times) + 1)
        if self.first is not None:
            change -= weighted_counts(self.first, values, len(self.times) + 1)
        return to_end(change)[1:]


def _number(time: Floats) -> tuple[Floats, Ints]:
    """The distinct times, and each row's place among them."""
    if time.max() < len(time) and ((days := time.astype(np.int64)) == time).all():
        seen = np.bincount(days) > 0  # Whole days need no sort.
        return np.flatnonzero(seen).astype(np.float64), (np.cumsum(seen) - 1)[days]
    return np.unique(time, return_inverse=True)


class Noise:
    """Sampling variance of a smooth function of the hazards, at every time, in linear time.

    A *sensitivity* is a 2 x times array: how much the function moves for one more unit of weight
    having the event (row 0) or a competing event (row 1) at that time, instead of surviving it.
    This class treats the counts at each time as multinomial, as Greenwood's formula does.
    """

    def __init__(self, steps: Steps) -> None:
        self._at_risk = steps.at_risk
        self._leaving = np.stack([steps.events, steps.competing])

    def covariance(self, a: Floats, b: Floats) -> Floats:
        """Per time, the covariance of the parts of two functions that have accrued by then."""
        joint = (self._leaving * a * b).sum(axis=0)
        return np.cumsum(joint - self._mean(a) * self._mean(b) * self._at_risk)

    def variance(self, a: Floats, b: Floats | None = None, scale: Floats | float = 1.0) -> Floats:
        """Per time, the variance of the accrued part of `a`, less `scale` times that of `b`."""
        result = self.covariance(a, a)
        if b is not None:
            result += scale * (scale * self.covariance(b, b) - 2 * self.covariance(a, b))
        return np.maximum(result, 0)

    def _mean(self, sensitivity: Floats) -> Floats:
        return ratio((self._leaving * sensitivity).sum(axis=0), self._at_risk)


class PoissonNoise(Noise):
    """Counts as Poisson, which gives Aalen's variance of the cumulative hazard."""

    def covariance(self, a: Floats, b: Floats) -> Floats:
        return np.cumsum((self._leaving * a * b).sum(axis=0))


class TiedNoise(Noise):
    """The causes as independent, each with a correction for ties: Aalen's, as in cmprsk."""

    def covariance(self, a: Floats, b: Floats) -> Floats:
        untied = 1 - ratio(self._leaving - 1, self._at_risk - 1)
        return np.cumsum((self._leaving * untied * a * b).sum(axis=0))


class JackknifeNoise(Noise):
    """The infinitesimal jackknife: the sum of each row's squared influence."""

    def __init__(self, steps: Steps, timeline: Timeline, weights: Floats | None) -> None:
        super().__init__(steps)
        self._timeline = timeline
        self._squares = np.ones(len(timeline.last)) if weights is None else weights**2

    def covariance(self, a: Floats, b: Floats) -> Floats:
        line, squares = self._timeline, self._squares
        (a_drift, a_start, a_end), (b_drift, b_start, b_end) = self._paths(a), self._paths(b)
        # While a row stays at risk its influence is start - drift; once it leaves, it is fixed.
        result = np.cumsum(weighted_counts(line.last, squares * a_end * b_end, len(a_drift)))
        result += a_drift * b_drift * line.staying(squares)
        if line.first is not None:
            result += line.staying(squares * a_start * b_start)
            result -= a_drift * line.staying(squares * b_start)
            result -= b_drift * line.staying(squares * a_start)
        return result

    def _paths(self, sensitivity: Floats) -> tuple[Floats, Floats | float, Floats]:
        line, drift = self._timeline, np.cumsum(self._mean(sensitivity))
        start = 0.0 if line.first is None else lagged(drift, 0)[line.first]
        on_leaving = np.vstack([np.zeros_like(drift), sensitivity]) - drift
        return drift, start, start + on_leaving[line.kind, line.last]

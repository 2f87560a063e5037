"""From a forest's leaves to calibrated curves.

Averaging trees pulls every patient towards the middle. So within each period, a Cox model of the
out-of-bag predictions learns how far to stretch them, and supplies the baseline hazard.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.outcome import Outcome
from riskset.core.risksets import RiskSets
from riskset.models.baseline import Baseline
from riskset.models.cox.solver import maximise

_FLOOR = 0.05  # Added to a hazard ratio, so that one of 0 has a logarithm.
_EVENTS_TO_BEND = 400  # Per period, for the stretch to differ between low, middle and high scores.
_KNOTS = (0.25, 0.7)  # Quantiles of the scores of those with an event.
_RIDGE = 1.0  # Per variance of a term, in events.


def log_ratio(leaves: Floats, period: int | None = None) -> Floats:
    """Log observed over expected events, from mean or summed leaves: overall, or in one period."""
    observed, expected = np.split(leaves, 2, axis=1)
    all_observed, all_expected = observed.sum(axis=1), expected.sum(axis=1)
    ratio = np.divide(all_observed, all_expected, np.ones(len(leaves)), where=all_expected > 0)
    if period is not None:  # Where few were at risk, the overall ratio takes over.
        prior = _FLOOR * all_expected / expected.shape[1]
        weight = expected[:, period] + prior
        np.divide(observed[:, period] + prior * ratio, weight, ratio, where=weight > 0)
    return np.log((ratio + _FLOOR) / (1 + _FLOOR))


@dataclass(frozen=True)
class Hazard:
    """One cause's hazard: a baseline, times a ratio per patient and period.

    Attributes
    ----------
    cuts
        The last time of each period but the final one.
    knots
        The scores at which the stretch may change.
    coefs
        Periods x terms: a slope between each pair of knots, then the weight of the period's
        departure from the overall score. None is negative.
    """

    cuts: Floats
    knots: Floats
    coefs: Floats
    times: Floats
    log_jumps: Floats

    @classmethod
    def fit(cls, leaves: Floats, y: Outcome, cause: int, weights: Floats, cuts: Floats) -> "Hazard":
        """Calibrate on each row's out-of-bag `leaves`."""
        cases = (y["event"] == cause) & (weights > 0)
        bends = cases.sum() >= _EVENTS_TO_BEND * (len(cuts) + 1)
        knots = np.quantile(log_ratio(leaves[cases]), _KNOTS) if bends else np.empty(0)
        coefs, times, log_jumps = [], [], []
        for period, (start, end) in enumerate(pairwise([-np.inf, *cuts, np.inf])):
            rows = (y["time"] > start) & (weights > 0)
            within = y[rows]
            within["event"][within["time"] > end] = 0
            sets = RiskSets(within, cause, weights[rows])
            terms = _terms(leaves[rows], period, knots)
            coefs.append(_fit_nonnegative(terms, sets))
            times.append(sets.times)
            log_jumps.append(sets.evaluate(terms @ coefs[-1]).log_hazard)
        return cls(cuts, knots, np.array(coefs), np.concatenate(times), np.concatenate(log_jumps))

    def eta(self, leaves: Floats, time: float) -> Floats:
        """Each patient's log hazard ratio at `time`."""
        period = int(np.searchsorted(self.cuts, time))
        return (_terms(leaves, period, self.knots) * self.coefs[period]).sum(axis=1)

    def between(self, start: float, end: float) -> tuple[Floats, Floats]:
        """The baseline's times and log jumps after `start`, up to `end`."""
        inside = (start < self.times) & (self.times <= end)
        return self.times[inside], self.log_jumps[inside]


def incidence(hazards: Sequence[Hazard], leaves: Sequence[Floats], times: Floats) -> Floats:
    """Causes x patients x ascending `times`, chained over the spans in which no ratio changes."""
    cuts = np.unique(np.concatenate([hazard.cuts for hazard in hazards]))
    so_far = np.zeros((len(hazards), len(leaves[0]), 1))
    risks = np.empty((*so_far.shape[:2], len(times)))
    for start, end in pairwise([-np.inf, *cuts, np.inf]):
        first, stop = np.searchsorted(times, [start, end], side="right")
        if first == len(times):
            break
        baseline = Baseline.merge([hazard.between(start, end) for hazard in hazards])
        eta = [hazard.eta(own, end) for hazard, own in zip(hazards, leaves, strict=True)]
        gained = baseline.incidence(np.column_stack(eta), np.append(times[first:stop], end))
        reached = np.minimum(so_far + np.maximum(1 - so_far.sum(axis=0), 0) * gained, 1)
        risks[:, :, first:stop], so_far = reached[:, :, :-1], reached[:, :, -1:]
    return risks


def _terms(leaves: Floats, period: int, knots: Floats) -> Floats:
    score = log_ratio(leaves)
    ramps = [score.clip(*span) for span in pairwise([-np.inf, *knots, np.inf])]
    departure = log_ratio(leaves, period) - score if leaves.shape[1] > 2 else 0 * score
    return np.array([*ramps, departure]).T


def _fit_nonnegative(terms: Floats, sets: RiskSets) -> Floats:
    """Cox coefficients, less any that would turn the forest's order upside down."""
    coefs, spread = np.zeros(terms.shape[1]), terms.var(axis=0)
    kept = np.flatnonzero(spread > 1e-12)
    typical_weight = sets.event_weights.sum() / sets.event_counts.sum()
    while len(kept):
        matrix = np.asfortranarray(terms[:, kept] - terms[:, kept].mean(axis=0))
        found = maximise(matrix, sets, _RIDGE * typical_weight * spread[kept]).coef
        if found.min() >= 0:
            coefs[kept] = found
            break
        kept = np.delete(kept, found.argmin())
    return coefs

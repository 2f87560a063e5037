"""From a forest's leaves to calibrated curves.

Averaging trees pulls every patient towards the middle. So within each period, a Cox model of the
out-of-bag predictions learns how far to stretch them, and supplies the baseline hazard.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.options import Map
from riskset.core.outcome import Outcome
from riskset.core.risksets import RiskSets
from riskset.models.baseline import Baseline
from riskset.models.cox.solver import maximise

_FLOOR = 0.05  # Added to a hazard ratio, so that one of 0 has a logarithm.
_EVENTS_TO_BEND = 400  # Per period, for the stretch to differ between low, middle and high scores.
_KNOTS = (0.25, 0.7)  # Quantiles of the scores of those with an event.
_RIDGE = 1.0  # Per variance of a term, in events.


class Ratios:
    """Observed over expected events, from each row's mean or summed leaves.

    Attributes
    ----------
    score
        The log of that ratio over all of follow-up.
    """

    def __init__(self, leaves: Floats) -> None:
        self._observed, self._expected = np.split(leaves, 2, axis=1)
        observed, expected = self._observed.sum(axis=1), self._expected.sum(axis=1)
        self._overall = np.divide(observed, expected, np.ones(len(leaves)), where=expected > 0)
        self._prior = _FLOOR * expected / self._expected.shape[1]
        self.score = _log(self._overall)

    def terms(self, period: int, knots: Floats) -> Floats:
        """Terms x rows: the score between each pair of knots, and the period's departure from it.

        Where few were at risk in the period, its ratio falls back on the overall one.
        """
        observed = self._observed[:, period] + self._prior * self._overall
        expected = self._expected[:, period] + self._prior
        ratio = np.divide(observed, expected, self._overall.copy(), where=expected > 0)
        ramps = [self.score.clip(*span) for span in pairwise([-np.inf, *knots, np.inf])]
        return np.array([*ramps, _log(ratio) - self.score])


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
    def fit(
        cls, leaves: Floats, y: Outcome, cause: int, weights: Floats, cuts: Floats, run: Map = map
    ) -> "Hazard":
        """Calibrate on each row's out-of-bag `leaves`."""
        ratios = Ratios(leaves)
        case_scores = ratios.score[(y["event"] == cause) & (weights > 0)]
        bends = len(case_scores) >= _EVENTS_TO_BEND * (len(cuts) + 1)
        knots = np.quantile(case_scores, _KNOTS) if bends else np.empty(0)
        bounds = [-np.inf, *cuts, np.inf]

        def fit_period(period: int) -> tuple[Floats, Floats, Floats]:
            rows = np.flatnonzero((y["time"] > bounds[period]) & (weights > 0))
            within = y.take(rows)
            within["event"] *= within["time"] <= bounds[period + 1]
            sets = RiskSets(within, cause, weights[rows])
            terms = ratios.terms(period, knots).take(rows, axis=1)
            coefs = _fit_nonnegative(terms, sets)
            return coefs, sets.times, sets.evaluate(coefs @ terms).log_hazard

        coefs, times, log_jumps = zip(*run(fit_period, range(len(cuts) + 1)), strict=True)
        return cls(cuts, knots, np.array(coefs), np.concatenate(times), np.concatenate(log_jumps))

    def eta(self, ratios: Ratios, time: float) -> Floats:
        """Each patient's log hazard ratio at `time`."""
        period = int(np.searchsorted(self.cuts, time))
        return (ratios.terms(period, self.knots) * self.coefs[period, :, None]).sum(axis=0)

    def between(self, start: float, end: float) -> tuple[Floats, Floats]:
        """The baseline's times and log jumps after `start`, up to `end`."""
        inside = (start < self.times) & (self.times <= end)
        return self.times[inside], self.log_jumps[inside]


def incidence(hazards: Sequence[Hazard], leaves: Sequence[Floats], times: Floats) -> Floats:
    """Causes x patients x ascending `times`, chained over the spans in which no ratio changes."""
    cuts = np.unique(np.concatenate([hazard.cuts for hazard in hazards]))
    ratios = [Ratios(own) for own in leaves]
    so_far = np.zeros((len(hazards), len(leaves[0]), 1))
    risks = np.empty((*so_far.shape[:2], len(times)))
    for start, end in pairwise([-np.inf, *cuts, np.inf]):
        first, stop = np.searchsorted(times, [start, end], side="right")
        if first == len(times):
            break
        baseline = Baseline.merge([hazard.between(start, end) for hazard in hazards])
        eta = [hazard.eta(own, end) for hazard, own in zip(hazards, ratios, strict=True)]
        gained = baseline.incidence(np.column_stack(eta), np.append(times[first:stop], end))
        reached = np.minimum(so_far + np.maximum(1 - so_far.sum(axis=0), 0) * gained, 1)
        risks[:, :, first:stop], so_far = reached[:, :, :-1], reached[:, :, -1:]
    return risks


def _log(ratio: Floats) -> Floats:
    return np.log((ratio + _FLOOR) / (1 + _FLOOR))


def _fit_nonnegative(terms: Floats, sets: RiskSets) -> Floats:
    """Cox coefficients, less any that would turn the forest's order upside down."""
    coefs, spread = np.zeros(len(terms)), terms.var(axis=1)
    centred = terms - terms.mean(axis=1, keepdims=True)
    kept = np.flatnonzero(spread > 1e-12)
    typical_weight = sets.event_weights.sum() / sets.event_counts.sum()
    while len(kept):
        matrix = centred[kept].T
        found = maximise(matrix, sets, _RIDGE * typical_weight * spread[kept]).coef
        if found.min() >= 0:
            coefs[kept] = found
            break
        kept = np.delete(kept, found.argmin())
    return coefs

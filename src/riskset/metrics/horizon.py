"""What is known of each row at one time, and weights that make up for the rest.

Rows whose state at the horizon is known share the probability of those censored earlier, as the
Aalen-Johansen estimator shares it. Without late entry these *masses* are the usual inverse
probabilities of censoring; with it, they also allow for those who never came under view.

For resampling, build a `Horizon` once and pass bootstrap counts as weights:

    known = Horizon(y, cause, horizon)
    ranked = known.pairs().rank(risk)
    masses = known.masses(counts)
    brier, auc = masses @ known.squared_error(risk), ranked.concordance(masses)
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError, plural
from riskset.core.outcome import Outcome, entry_of
from riskset.curves.steps import (
    CENSORED,
    EVENT,
    Timeline,
    nudged,
    ratio,
    to_end,
    weighted_counts,
)
from riskset.metrics.pairs import ComparablePairs

_NEGLIGIBLE = 0.05


class Horizon:
    """An outcome seen at one time. Several horizons can share one `timeline`.

    Attributes
    ----------
    is_case, failed, is_free
        Per row: had the event of interest by the horizon; had any event by then; is known to
        have had none. A row censored exactly at the horizon is free.
    """

    _may_end_early = False

    def __init__(
        self, y: Outcome, cause: int, time: float, timeline: Timeline | None = None
    ) -> None:
        self.time, self.cause = time, cause
        self.timeline = line = timeline or Timeline(y, cause)
        before, after = nudged(np.array(time), -1), nudged(np.array(time))
        if line.times[-1] < before and not self._may_end_early:
            raise self._unreached(line.times[-1])
        self._passed = int(np.searchsorted(line.times, after, "right"))
        self.failed = (line.kind != CENSORED) & (line.last < self._passed)
        self.is_case = self.failed & (line.kind == EVENT)
        self.is_free = ~self.failed & (y["time"] >= before)
        if (entry := entry_of(y)) is not None:
            self.is_free &= (entry < time) | (entry == 0)
        if thin := line.thin_start(time):
            raise InputError(
                f"Late entry leaves only {plural(thin[1], 'row')} at risk for the event at time "
                f"{thin[0]:.10g}, too few to stand for everyone. Count time, and predict, from a "
                "later origin."
            )

    def masses(self, weights: Floats) -> Floats:
        """Each row's share of the population; 0 if its state is unknown. They sum to 1."""
        steps = self.timeline.count(weights)
        masses = steps.mass[self.timeline.last] * self.failed
        surviving = steps.survival[self._passed - 1] if self._passed else 1.0
        if free := weights @ self.is_free:
            masses += self.is_free * (surviving / free)
        else:
            # Survival is 0 whenever the last row to leave has an event, however many were lost.
            end = int(np.flatnonzero(steps.at_risk)[-1])
            guessed = steps.censored.any() and steps.mass[end] * steps.at_risk[end] > _NEGLIGIBLE
            if surviving > 0 or (guessed and self.timeline.times[end] < self.time):
                raise self._unreached(self.timeline.times[end])
        return masses * weights

    def influence(self, terms: Floats, weights: Floats) -> Floats:
        """Each row's influence on the sum of `terms`, which are the masses times fixed values.

        It includes the row's effect on all the masses, and so the cost of estimating them.
        """
        line, steps = self.timeline, self.timeline.count(weights)
        of_free = terms @ self.is_free
        at_time = weighted_counts(line.last, terms * self.failed, len(line.times))
        later = np.append(to_end(at_time)[1:], 0) + of_free
        # A failure takes mass from all that follows; surviving dilutes those who fail.
        loss = ratio(later, steps.survivors)
        gain = ratio(loss * (steps.events + steps.competing) - at_time, steps.at_risk)
        gain[self._passed :] = 0
        accrued = np.append(0, np.cumsum(gain))
        effect = accrued[line.last + 1] - self.failed * loss[line.last]
        if line.first is not None:
            effect -= accrued[line.first]
        effect -= self.is_free * ratio(of_free, np.array(weights @ self.is_free))
        return terms + weights * effect

    def squared_error(self, risk: Floats) -> Floats:
        """Per row, the term of the Brier score."""
        return (self.is_case - risk) ** 2

    def pairs(self, strata: Ints | None = None) -> ComparablePairs:
        """Each case with the non-cases of its stratum. Weighted by masses, they give the AUC."""
        own = np.zeros(len(self.is_case), np.int64) if strata is None else strata
        slot = np.where(self.is_case, own, -1)
        return ComparablePairs(slot, own, own + ~self.is_case, int(own.max()) + 1)

    def require_contrast(self, masses: Floats, measure: str) -> None:
        """Refuse a measure that compares cases with others, when either is lacking."""
        for rows, who in (self.is_case, "no row"), (~self.is_case, "every row still followed"):
            if not masses[rows].any():
                raise InputError(
                    f"{measure} is undefined: {who} has had an event of cause {self.cause} by "
                    f"{self.time:.10g}. Choose a horizon between the first and the last event."
                )

    def _unreached(self, end: float) -> InputError:
        return InputError(
            f"No row is under follow-up at the horizon {self.time:.10g}, so the risk by then is "
            f"unknown. Follow-up ends at {end:.10g}: choose a horizon from 0 to that."
        )


class PartHorizon(Horizon):
    """Some of the rows, which may all have had an event before the horizon."""

    _may_end_early = True


class GroupedHorizon(Horizon):
    """A horizon at which each group has its own censoring, and keeps its share of the weight."""

    def __init__(
        self, y: Outcome, cause: int, time: float, groups: Mapping[Any, Ints | slice]
    ) -> None:
        super().__init__(y, cause, time)
        self._parts = {
            label: (rows, PartHorizon(y[rows], cause, time)) for label, rows in groups.items()
        }

    def masses(self, weights: Floats) -> Floats:
        masses = np.zeros(len(weights))
        for label, (rows, part) in self._parts.items():
            if (own := weights[rows]).any():
                try:
                    masses[rows] = part.masses(own) * own.sum()
                except InputError as error:
                    raise InputError(f"In group {label!r} of censoring_by: {error}") from None
        return masses / float(weights.sum())

    def influence(self, terms: Floats, weights: Floats) -> Floats:
        influence: Floats = -weights * (terms.sum() / weights.sum())
        for rows, part in self._parts.values():
            if (own := weights[rows]).any():
                on_share = own * (terms[rows].sum() / own.sum())
                influence[rows] += part.influence(terms[rows], own) + on_share
        return influence

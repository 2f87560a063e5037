"""Fine and Gray's regression on the cumulative incidence of one cause."""

from collections.abc import Iterator

import numpy as np

from riskset.core.arrays import Floats, Vector, as_groups
from riskset.core.outcome import Outcome
from riskset.core.risksets import PartialLikelihood, RiskSets
from riskset.models.baseline import Baseline
from riskset.models.cox.derivatives import score_residuals
from riskset.models.cox.matrix import Matrix
from riskset.models.cox.regression import HazardRegression
from riskset.models.cox.summary import check_clusters, sandwich
from riskset.prepare.table import Predictors

# How far ties may move a typical patient's risk: outright, and as a share of its final value.
_HARMLESS_GAP, _HARMLESS_SHARE = 0.0025, 0.01


class FineGray(HazardRegression):
    """Proportional subdistribution hazards, with sandwich errors.

    A ratio above 1 means a higher cumulative incidence of `cause`. The other causes get models
    of their own, whose risks are capped so that no patient's total exceeds 1.

    Parameters
    ----------
    cause
        The cause of interest.
    missing, formula, ridge, unknown
        As for `Cox`.
    """

    uses_entry = False

    def __init__(
        self,
        cause: int | None = 1,
        missing: str = "error",
        formula: str | None = None,
        ridge: float = 0.0,
        unknown: str = "error",
    ) -> None:
        self.cause = cause
        self.missing = missing
        self.formula = formula
        self.ridge = ridge
        self.unknown = unknown

    def fit(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
    ) -> "FineGray":
        """Estimate the coefficients from a row per patient. Errors are clustered on `groups`."""
        table, y, weights = self._learn_design(X, y, sample_weight, None)
        clusters = None if groups is None else as_groups(groups, "groups", len(y))[0]
        check_clusters(clusters)
        matrix = self._matrix(table, weights)
        censoring = Censoring(y, weights)
        every = {cause: SubdistributionSets(y, cause, censoring) for cause in self.causes_}
        sets, solution = every[self.cause_], self._solve_causes(matrix, every)
        scores = sets.influences(matrix, solution.likelihood)
        self.robust_ = True
        self._keep(solution, sandwich(solution.covariance, scores, clusters), sets.is_event)
        return self

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        eta = self._linear_predictors(X, self.cause_coefs_)
        times = np.append(times, self.max_time_)
        risks = np.concatenate(
            [
                Baseline.merge([hazard.within(0)]).incidence(eta[:, [c]], times)
                for c, hazard in enumerate(self.hazards_)
            ]
        )
        # No curve may fall, so the others must fit in what this cause leaves at the very end.
        others = np.array(self.causes_) != self.cause_
        room, final = 1 - risks[~others, :, -1:][0], risks[others, :, -1:]
        total = final.sum(axis=0)
        share = np.divide(room, total, out=np.ones_like(room), where=total > room)
        risks[others] = np.minimum(risks[others], final * share)
        return risks[:, :, :-1]

    def _title(self) -> str:
        return "Fine-Gray regression (subdistribution hazard ratios)"


class Censoring:
    """The Kaplan-Meier curve of staying uncensored, on the distinct exit times.

    Attributes
    ----------
    position
        Per row, the number of its exit time.
    remaining, hazard, before
        Per time: the weight still followed, the share of it censored then, and the curve's
        value just before.
    before_among_survivors
        The same curve if those who fail at a time could not also have been censored then.
    """

    def __init__(self, y: Outcome, weights: Floats) -> None:
        self.times, self.position = np.unique(y["time"], return_inverse=True)
        self.weights, self.is_censored = weights, y["event"] == 0
        remaining = np.bincount(self.position, weights)[::-1].cumsum()[::-1]
        self.remaining = np.where(remaining > 0, remaining, np.inf)
        censored = np.bincount(self.position, weights * self.is_censored)
        self.hazard = censored / self.remaining
        self.before = np.cumprod(np.append(1, 1 - self.hazard[:-1]))
        staying = 1 - censored[:-1] / (censored[:-1] + self.remaining[1:])
        self.before_among_survivors = np.cumprod(np.append(1, staying))

    def influence(self, slopes: Floats) -> Floats:
        """Each row's effect on a statistic whose slope by the hazard at each time is given."""
        per_weight = slopes / self.remaining
        exposure = np.cumsum(per_weight * self.hazard)
        return self.weights * (
            self.is_censored * per_weight[self.position] - exposure[self.position]
        )


class SubdistributionSets(RiskSets):
    """Risk sets that keep those who had a competing event, as far as they would be uncensored.

    Such a row's weight at time t is G(t) / G(its own time). That is one factor per time and one
    per row, so running sums suffice and no row is copied.
    """

    def __init__(self, y: Outcome, cause: int, censoring: Censoring) -> None:
        super().__init__(y, cause, censoring.weights, ties="breslow")
        self._censoring = censoring
        self._kept = np.flatnonzero(~censoring.is_censored & ~self.is_event & (self.weights > 0))
        self._counted[self._kept], self._only_leave = True, False
        self._kept_from = self.stop[self._kept]
        self._row_factor, self._time_factor = self._factors(censoring.before)

    def totals(self, values: Floats) -> tuple[Floats, Floats]:
        at_risk, tied = super().totals(values)
        return at_risk + self._kept_totals(values, self._row_factor, self._time_factor), tied

    def jumps(self, fit: PartialLikelihood) -> Floats:
        """Breslow's jumps, as in `crr`, unless times are so coarse that they understate risk.

        Then tied events leave in turn, and before those censored at that time, so that without
        predictors the curve follows Aalen and Johansen's.
        """
        at_risk, tied = super().totals(fit.risk)
        factors = self._factors(self._censoring.before_among_survivors)
        at_risk += self._kept_totals(fit.risk, *factors)
        in_turn, breslow = self._efron_jumps(at_risk, tied, self.event_counts), fit.inverse[:, 0]
        typical = fit.risk.sum() / self.weights.sum()
        right, rough = (-np.expm1(-typical * jumps.cumsum()) for jumps in (in_turn, breslow))
        harmless = np.abs(right - rough).max() <= min(_HARMLESS_GAP, _HARMLESS_SHARE * right[-1])
        return breslow if harmless else in_turn

    def accumulate(self, steps: Floats, own_discount: Floats) -> Floats:
        sums = super().accumulate(steps, own_discount)
        sums[self._kept] += self._row_factor * self._onward(steps)[self._kept_from]
        return sums

    def curvature(self, fit: PartialLikelihood) -> Floats:
        raise NotImplementedError("Per-row curvature would need the squared censoring weights.")

    def influences(self, matrix: Matrix, fit: PartialLikelihood) -> Iterator[Floats]:
        """For each column, every row's share of the score, with its effect on the weights."""
        censoring = self._censoring
        next_event = np.searchsorted(self.times, censoring.times)
        after_exit = censoring.position[self._kept] + 1
        kept_risk = fit.risk[self._kept] * self._row_factor

        def kept_before(values: Floats) -> Floats:
            return np.bincount(after_exit, values, len(next_event) + 1)[:-1].cumsum()

        hazard_ahead = self._onward(fit.inverse[:, 0])[next_event]
        risk_behind = kept_before(kept_risk)
        for column, scores in zip(
            matrix.columns(), score_residuals(matrix, self, fit), strict=True
        ):
            mean_steps = fit.inverse_square[:, 0] * self.totals(fit.risk * column)[0]
            slopes = kept_before(kept_risk * column[self._kept]) * hazard_ahead
            slopes -= risk_behind * self._onward(mean_steps)[next_event]
            yield scores + censoring.influence(slopes)

    def _factors(self, uncensored: Floats) -> tuple[Floats, Floats]:
        """The kept rows' weights, as one factor per row and one per event time."""
        exits, position = self._censoring.times, self._censoring.position
        return 1 / uncensored[position[self._kept]], uncensored[np.searchsorted(exits, self.times)]

    def _kept_totals(self, values: Floats, by_row: Floats, by_time: Floats) -> Floats:
        joining = np.bincount(self._kept_from, values[self._kept] * by_row, len(by_time))
        return by_time * joining[: len(by_time)].cumsum()

    def _onward(self, steps: Floats) -> Floats:
        """From each event time on, and from past the last, the sum of `steps` times G."""
        return np.append((steps * self._time_factor)[::-1].cumsum()[::-1], 0)

"""Cox regression."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints, Vector, as_groups
from riskset.core.errors import InputError, check_choice, listing, plural, warn
from riskset.core.outcome import Outcome, check_intervals, enters_late
from riskset.core.risksets import RiskSets
from riskset.metrics import concordance
from riskset.models.cox.derivatives import score_residuals
from riskset.models.cox.diagnostics import Diagnostics
from riskset.models.cox.regression import HazardRegression
from riskset.models.cox.solver import Solution
from riskset.models.cox.strata import Strata, stratified_incidence
from riskset.models.cox.summary import check_clusters, sandwich
from riskset.prepare.table import Predictors, Table


class _Training(NamedTuple):
    """What diagnostics need. The table is a view of the caller's own, not a copy."""

    table: Table
    y: Outcome
    sets: RiskSets
    solution: Solution
    clusters: Ints | None


class Cox(HazardRegression):
    """Cox's proportional-hazards regression.

    Where the outcome has several causes, the coefficients are those of the cause-specific hazard
    of `cause`. The other causes are fitted too, so that risks respect them.

    Parameters
    ----------
    ties
        "efron" or "breslow". The baseline, residuals and robust errors follow the choice.
    strata
        One or more columns of X, whose every combination gets its own baseline hazard.
    missing
        "error", or "indicator" to fill a gap with the mean and add a term for being missing.
    formula
        Such as `"age + bs(bmi, df=4) + C(smoking) * sex"`. Without one, each column is a term.
    cause
        The cause of interest, needed only if there are several.
    robust
        Whether to use sandwich errors. By default they are used with weights, groups or
        clusters. Set False if the weights count identical patients.
    ridge
        Subtracts `ridge / 2` times each squared coefficient from the log likelihood, measured
        per standard deviation, or between the values of a term that has only two.
    unknown
        What a category unseen in training is: an "error", or "missing".

    Attributes
    ----------
    model_covariance_
        The inverse information, whichever errors `summary` shows.
    score_test_
        The model-based score statistic against all coefficients being 0.
    """

    def __init__(
        self,
        ties: str = "efron",
        strata: str | Sequence[str] | None = None,
        missing: str = "error",
        formula: str | None = None,
        cause: int | None = None,
        robust: bool | None = None,
        ridge: float = 0.0,
        unknown: str = "error",
    ) -> None:
        self.ties = ties
        self.strata = strata
        self.missing = missing
        self.formula = formula
        self.cause = cause
        self.robust = robust
        self.ridge = ridge
        self.unknown = unknown

    def fit(
        self,
        X: Predictors,
        y: Outcome,
        sample_weight: Vector | None = None,
        groups: Vector | None = None,
        clusters: Vector | None = None,
    ) -> "Cox":
        """Estimate the coefficients and the baseline hazards.

        Parameters
        ----------
        groups
            The patient of each row. Errors are clustered on it, and one patient's start-stop
            rows must not overlap.
        clusters
            The hospital, family or other unit to cluster errors on. Its rows may overlap.
        """
        columns = self._strata_columns()
        table, y, weights = self._learn_design(X, y, sample_weight, groups, columns)
        y, weights = y.copy(), weights.copy()  # Diagnostics read them later.
        self.strata_ = Strata.learn(X, columns) if columns else None
        strata = self.strata_.locate(X) if self.strata_ else None
        units = self._learn_clusters(y, weights, strata, groups, clusters)
        self.stratum_ends_ = None if strata is None else _largest(y["time"] * (weights > 0), strata)
        matrix = self._matrix(table, weights)

        every = {cause: RiskSets(y, cause, weights, strata, self.ties) for cause in self.causes_}
        sets, solution = every[self.cause_], self._solve_causes(matrix, every)
        self.thin_start_ = _thin_start(every.values()) if enters_late(y) else None
        self._training = _Training(table, y, sets, solution, units)
        covariance = solution.covariance
        if self.robust_:
            scores = score_residuals(matrix, sets, solution.likelihood)
            covariance = sandwich(covariance, scores, units)
        self._keep(solution, covariance, sets.is_event)
        self.model_covariance_ = self._masked(solution.covariance)
        self.score_test_ = solution.score_test
        return self

    def score(self, X: Predictors, y: Outcome, sample_weight: Vector | None = None) -> float:
        """Harrell's concordance of `predict` with the outcome, within strata."""
        scores, strata = self.predict(X), self.strata_.locate(X) if self.strata_ else None
        return concordance(
            y, scores, cause=self.cause_, weights=sample_weight, strata=strata
        ).estimate

    def baseline_hazard(self, at: str = "means") -> pl.DataFrame:
        """The cumulative hazard at each event time, with the terms at their "means" or "zero"."""
        check_is_fitted(self)
        check_choice("at", at, ("means", "zero"))
        hazard = self.hazards_[self.causes_.index(self.cause_)]
        offset = self.means_ @ np.nan_to_num(self.coef_) if at == "zero" else 0.0
        stratum = np.repeat(np.arange(len(hazard.bounds) - 1), np.diff(hazard.bounds))
        table = pl.DataFrame(
            {"stratum": stratum, "time": hazard.times, "jump": np.exp(hazard.log_jumps - offset)}
        ).select("time", cumulative_hazard=pl.col("jump").cum_sum().over("stratum"))
        return table.insert_column(0, self.strata_.labels[stratum]) if self.strata_ else table

    def residuals(self, kind: str = "martingale") -> pl.DataFrame:
        """Residuals of the training rows, in their order.

        "martingale" and "deviance" give one column; "score" and "dfbeta" one per term.
        "schoenfeld" gives a row per event, by stratum and time, led by `(row)` and `(time)`.
        Only "dfbeta" is multiplied by the weights.
        """
        return self._diagnostics().residuals(kind)

    def ph_test(self, transform: str = "km") -> pl.DataFrame:
        """Grambsch and Therneau's score test that each effect is constant over time.

        There is a row per variable or formula term, and a last one, GLOBAL, for all at once.
        `transform` is the time scale on which a drift is sought: "km" (one minus the
        Kaplan-Meier curve), "rank", "identity" or "log". Under sampling weights the test uses
        the sandwich variance.
        """
        diagnostics = self._diagnostics()
        sources = self.expansion_.sources if self.expansion_ else self.schema_.names
        blocks: dict[str, list[int]] = {}
        for position, term in enumerate(self.design_.terms):
            blocks.setdefault(sources[term.variable], []).append(position)
        return diagnostics.ph_test(transform, blocks)

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        eta = self._linear_predictors(X, self.cause_coefs_)
        if self.thin_start_ and (times >= self.thin_start_[0]).any():
            time, count = self.thin_start_
            warn(
                f"Late entry leaves only {plural(count, 'row')} at risk at time {time:g}, and an "
                "event there inflates every later risk. Start follow-up after that time."
            )
        if self.strata_ is None or self.stratum_ends_ is None:
            return stratified_incidence(self.hazards_, None, eta, times)
        strata = self.strata_.locate(X)
        ended = np.unique(strata[self.stratum_ends_[strata] < times.max(initial=0)])
        if len(ended):
            warn(
                f"Follow-up in {listing(self.strata_.labels[ended])} ends before {times[-1]:g}. "
                "Risk there is held at its last value, which understates it."
            )
        return stratified_incidence(self.hazards_, strata, eta, times)

    def _title(self) -> str:
        within = f", stratified by {', '.join(self.strata_.columns)}" if self.strata_ else ""
        return f"Cox regression ({self.ties.title()} ties{within})"

    def _strata_columns(self) -> list[str]:
        if self.strata is None:
            return []
        columns = [self.strata] if isinstance(self.strata, str) else self.strata
        if not isinstance(columns, list | tuple) or not all(isinstance(c, str) for c in columns):
            raise InputError("strata must name columns of X, as in strata='hospital'.")
        return list(dict.fromkeys(columns))

    def _learn_clusters(
        self,
        y: Outcome,
        weights: Floats,
        strata: Ints | None,
        groups: Vector | None,
        clusters: Vector | None,
    ) -> Ints | None:
        """Choose the kind of errors, and return each row's independent unit."""
        if self.robust not in (None, True, False):
            raise InputError(f"robust must be True, False or None, not {self.robust!r}.")
        units = None
        if groups is not None:
            units = as_groups(groups, "groups", len(y))[0]
            _check_patients(y, units, strata)
        if clusters is not None:
            units = as_groups(clusters, "clusters", len(y))[0]
            if self.robust is not None and not self.robust:
                raise InputError("clusters only affect robust errors, but robust is False.")
        needed = units is not None or _is_weighted(weights)
        self.robust_ = needed if self.robust is None else bool(self.robust)
        if self.robust_:
            check_clusters(units)
        return units

    def _diagnostics(self) -> Diagnostics:
        check_is_fitted(self)
        if not hasattr(self, "_training"):
            raise InputError(
                "Residuals and the proportional-hazards test need the training rows, which a "
                "model file does not hold. Fit the model again."
            )
        table, y, sets, solution, clusters = self._training
        matrix = self._matrix(table, sets.weights)
        if not np.allclose(sets.evaluate(matrix @ solution.coef).risk, solution.likelihood.risk):
            raise InputError("X has been changed in place since the fit. Fit the model again.")
        return Diagnostics(
            terms=self.terms_,
            matrix=matrix,
            y=y,
            cause=self.cause_,
            sets=sets,
            fit=solution.likelihood,
            covariance=solution.covariance,
            usable=~(solution.aliased | solution.unbounded),
            sampled=self.robust_ and _is_weighted(sets.weights),
            clusters=clusters,
        )


def _is_weighted(weights: Floats) -> bool:
    return bool(((weights != 0) & (weights != 1)).any())


def _check_patients(y: Outcome, groups: Ints, strata: Ints | None) -> None:
    """Refuse a patient who is at risk twice at once within a stratum."""
    if strata is not None:
        groups = np.unique(groups * (strata.max() + 1) + strata, return_inverse=True)[1]
    try:
        check_intervals(y, groups)
    except InputError as error:
        raise InputError(f"{error} If groups are not patients, pass them as clusters=.") from None


def _thin_start(every: Iterable[RiskSets]) -> tuple[float, int] | None:
    """The first time at which events take much of a risk set that later grows, and its size."""
    found: list[tuple[float, int]] = []
    for sets in every:
        at_risk = sets.totals((sets.weights > 0).astype(np.float64))[0]
        # Each stratum is set below the one before, so that a running maximum stays within it.
        drop = len(sets.weights) * np.repeat(np.arange(len(sets.bounds) - 1), np.diff(sets.bounds))
        peak = np.maximum.accumulate((at_risk - drop)[::-1])[::-1] + drop
        thin = (at_risk <= 3 * sets.event_counts) & (peak >= 10 * at_risk)
        found += zip(sets.times[thin].tolist(), at_risk[thin].astype(int).tolist(), strict=True)
    return min(found, default=None)


def _largest(values: Floats, groups: Ints) -> Floats:
    largest = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(largest, groups, values)
    return largest

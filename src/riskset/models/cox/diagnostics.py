"""Residuals of a fitted Cox model, and its test of proportional hazards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError, check_choice
from riskset.core.outcome import Outcome
from riskset.core.risksets import PartialLikelihood, RiskSets
from riskset.models.cox.derivatives import event_means, information, row_gradient, score_residuals
from riskset.models.cox.matrix import Matrix
from riskset.models.cox.summary import sandwich

RESIDUALS = ("martingale", "deviance", "score", "dfbeta", "schoenfeld")
TRANSFORMS = ("km", "rank", "identity", "log")


@dataclass(frozen=True)
class Diagnostics:
    """A fit beside its training rows.

    `usable` marks the terms with a finite estimate, and `sampled` says whether the rows have
    sampling weights.
    """

    terms: Sequence[str]
    matrix: Matrix
    y: Outcome
    cause: int
    sets: RiskSets
    fit: PartialLikelihood
    covariance: Floats
    usable: Bools
    sampled: bool
    clusters: Ints | None

    def residuals(self, kind: str) -> pl.DataFrame:
        check_choice("kind", kind, RESIDUALS)
        if kind == "schoenfeld":
            return self._schoenfeld()
        weights = np.where(self.sets.weights > 0, self.sets.weights, np.nan)
        if kind in ("score", "dfbeta"):
            scores = np.array(list(score_residuals(self.matrix, self.sets, self.fit)))
            columns = scores / weights if kind == "score" else self.covariance @ scores
            columns[~self.usable] = np.nan
            return pl.DataFrame(dict(zip(self.terms, columns, strict=True)), nan_to_null=True)
        values = self.fit.gradient / weights
        if kind == "deviance":
            log_term = special.xlogy(self.sets.is_event, self.fit.expected / weights)
            values = np.sign(values) * np.sqrt(np.maximum(-2 * (values + log_term), 0))
        return pl.DataFrame({kind: values}, nan_to_null=True)

    def ph_test(self, transform: str, blocks: Mapping[str, Sequence[int]]) -> pl.DataFrame:
        """Score tests for adding each block of terms times g(t), and then all of them."""
        score, variance, scales = self._drift(self._clock(transform))
        tests = []
        for name, block in [*blocks.items(), ("GLOBAL", range(len(self.terms)))]:
            chosen = np.flatnonzero(np.isin(np.flatnonzero(self.usable), block))
            scale = scales[chosen]
            spread, axes = np.linalg.eigh(variance[np.ix_(chosen, chosen)] / np.outer(scale, scale))
            kept = spread > 1e-12  # A term whose events share one time cannot drift.
            statistic = (((score[chosen] / scale) @ axes[:, kept]) ** 2 / spread[kept]).sum()
            tests.append((name, statistic if kept.any() else None, kept.sum()))
        schema = {"term": pl.String, "statistic": pl.Float64, "df": pl.Int64}
        table = pl.DataFrame(tests, schema, orient="row")
        p = special.chdtrc(table["df"].to_numpy(), table["statistic"].to_numpy())
        return table.with_columns(p=pl.Series(p, nan_to_null=True))

    def _drift(self, clock: Floats) -> tuple[Floats, Floats, Floats]:
        """The score of the terms times `clock`, its variance given the fit, and their scale."""
        model, kept = (self.matrix, self.sets, self.fit), self.usable
        plain, cross, square = (information(*model, clock**k)[kept][:, kept] for k in range(3))
        root = np.sqrt(plain.diagonal())
        slope = np.linalg.lstsq(plain / np.outer(root, root), (cross / root).T)[0].T / root
        score = (row_gradient(self.sets, self.fit, clock) @ self.matrix)[kept]
        score -= slope @ (self.fit.gradient @ self.matrix)[kept]
        if not self.sampled:
            return score, square - slope @ cross, root
        # The information would count a patient of weight 100 as 100 patients.
        shares = np.array(list(score_residuals(*model, clock)))[kept]
        shares -= slope @ np.array(list(score_residuals(*model)))[kept]
        variance = sandwich(np.eye(len(score)), shares, self.clusters)
        return score, variance, root * np.sqrt(self.sets.weights.mean())

    def _clock(self, transform: str) -> Floats:
        """g(t) at each event time, from 0 to 1: the test is blind to its origin and unit."""
        check_choice("transform", transform, TRANSFORMS)
        clock = self.sets.times
        if transform == "km":
            pooled = RiskSets(self.y, self.cause, (self.sets.weights > 0).astype(np.float64))
            at_risk = pooled.totals(pooled.weights)[0]
            before = np.cumprod(np.append(1, 1 - pooled.event_counts / at_risk))
            clock = 1 - before[np.searchsorted(pooled.times, clock)]
        elif transform == "rank":
            exits = np.sort(self.y["time"][self.sets.weights > 0])
            clock = (np.searchsorted(exits, clock) + np.searchsorted(exits, clock, "right")) / 2
        elif transform == "log":
            if not clock.all():
                raise InputError("An event at time 0 has no logarithm. Use transform='km'.")
            clock = np.log(clock)
        return (clock - clock.min()) / (np.ptp(clock) or 1)

    def _schoenfeld(self) -> pl.DataFrame:
        events = np.flatnonzero(self.sets.is_event)
        events = events[np.argsort(self.sets.stop[events], kind="stable")]
        event_at = self.sets.stop[events] - 1
        columns = {
            term: column[events] - event_means(column, self.sets, self.fit)[event_at]
            for term, column in zip(self.terms, self.matrix.columns(), strict=True)
        }
        return pl.DataFrame({"(row)": events, "(time)": self.sets.times[event_at], **columns})

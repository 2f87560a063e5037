"""Tests that groups share one hazard (log-rank) or one cumulative incidence (Gray)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Vector, as_floats, as_groups, as_weights
from riskset.core.display import SMALLEST_P, Printable
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, as_outcome, resolve_cause
from riskset.core.risksets import RiskSets
from riskset.curves.gray import gray_score
from riskset.curves.groups import rows_by_code
from riskset.curves.steps import ratio

MAX_GROUPS = 100


@dataclass(frozen=True, repr=False)
class GroupTest(Printable):
    """A chi-squared test. `table` has each `group`'s `rows`, and `observed` and `expected` events.

    The events carry the test's weights, if it has any.
    """

    name: str
    statistic: float
    df: int
    p: float
    table: pl.DataFrame

    def _display(self) -> tuple[str, pl.DataFrame]:
        p = f"p < {SMALLEST_P}" if self.p < SMALLEST_P else f"p = {self.p:.3g}"
        return f"{self.name}: chi-squared {self.statistic:.4g} on {self.df} df, {p}", self.table


def logrank(
    y: Outcome,
    by: Vector,
    *,
    cause: int | None = None,
    strata: Vector | None = None,
    rho: float = 0.0,
    weights: Vector | None = None,
) -> GroupTest:
    """Test that the groups have the same hazard.

    Parameters
    ----------
    cause
        The cause of interest, if several occur; the others count as censoring.
    strata
        Groups are compared within each stratum, and the evidence is pooled.
    rho
        Each time is weighted by the pooled survival just before it, to this power: 0 is the
        log-rank test, and 1 is Peto and Peto's, which stresses early differences.
    weights
        Sampling weights, which make it a score test with the sandwich variance.
    """
    y, cause, group, labels = _prepare(y, by, cause, rho)
    stratum = None if strata is None else as_groups(strata, "strata", len(y))[0]
    sets = RiskSets(y, cause, as_weights(weights, len(y)), stratum)
    total, failing = sets.totals(sets.weights)
    emphasis = _survival_before(failing / total, sets.bounds) ** rho if rho else np.ones_like(total)
    share, observed = np.empty((len(labels), len(total))), np.empty(len(labels))
    for g, rows in enumerate(rows_by_code(group)):
        at_risk, events = sets.totals_within(sets.weights, rows)
        share[g], observed[g] = at_risk / total, events @ emphasis
    expected = share @ (emphasis * failing)
    if weights is None:
        spread = emphasis**2 * failing * ratio(total - failing, total - 1)
        variance = np.diag(share @ spread)
        share *= np.sqrt(spread)  # In place, since groups x times can be large.
        variance -= share @ share.T
    else:
        variance = _sandwich(sets, group, share, emphasis, failing / total)
    name = "Log-rank test" + (f" weighted by survival to the power {rho:g}" if rho else "")
    return _conclude(name, group, labels, observed, expected, variance)


def gray_test(
    y: Outcome, by: Vector, cause: int = 1, *, strata: Vector | None = None, rho: float = 0.0
) -> GroupTest:
    """Test that the groups have the same cumulative incidence of one cause (Gray 1988).

    `strata` and `rho` are as for `logrank`, with one minus the pooled incidence as the weight.
    """
    y, cause, group, labels = _prepare(y, by, cause, rho)
    stratum = None if strata is None else as_groups(strata, "strata", len(y))[0]
    observed, expected, variance = gray_score(y, cause, group, stratum, rho)
    return _conclude(f"Gray's test for cause {cause}", group, labels, observed, expected, variance)


def _prepare(
    y: Outcome, by: Vector, cause: int | None, rho: float
) -> tuple[Outcome, int, Ints, list[Any]]:
    y = as_outcome(y)
    cause = resolve_cause(y, cause)
    if as_floats([rho], "rho")[0] < 0:
        raise InputError(f"rho must be 0 or more, not {rho}.")
    group, labels = as_groups(by, "by", len(y))
    if not 2 <= len(labels) <= MAX_GROUPS:
        raise InputError(
            f"The test compares 2 to {MAX_GROUPS} groups, but by holds {len(labels):,}. "
            "For a continuous variable, cut it into groups or fit a Cox model."
        )
    if not (y["event"] == cause).any():
        raise InputError(f"There are no events of cause {cause}, so there is nothing to compare.")
    return y, cause, group, labels


def _survival_before(hazard: Floats, bounds: Ints) -> Floats:
    """Each stratum's Kaplan-Meier curve, just before each of its event times."""
    stratum = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    table = pl.DataFrame({"stratum": stratum, "surviving": np.maximum(1 - hazard, 0)})
    before = pl.col("surviving").cum_prod().shift(fill_value=1).over("stratum")
    return table.select(before).to_series().to_numpy()


def _sandwich(
    sets: RiskSets, group: Ints, share: Floats, emphasis: Floats, hazard: Floats
) -> Floats:
    """The cross-product of the rows' score residuals."""

    def residual(values: Floats) -> Floats:
        return -sets.weights * sets.accumulate(values * hazard, values)

    scores = -np.array([residual(emphasis * row) for row in share])
    scores[group, np.arange(len(group))] += residual(emphasis)
    return scores @ scores.T


def _conclude(
    name: str, group: Ints, labels: list[Any], observed: Floats, expected: Floats, variance: Floats
) -> GroupTest:
    from scipy.special import chdtrc

    # Groups that are never at risk beside another add no degree of freedom.
    sizes, directions = np.linalg.eigh(variance)
    informative = sizes > 1e-10 * max(sizes[-1], observed.sum() ** 2 / len(group) ** 2)
    if not informative.any():
        raise InputError(
            "The groups cannot be compared: no event happens, within a stratum, while two groups "
            "are at risk and someone survives it."
        )
    contrasts = (observed - expected) @ directions[:, informative]
    statistic, df = float((contrasts**2 / sizes[informative]).sum()), int(informative.sum())
    table = {
        "group": labels,
        "rows": np.bincount(group),
        "observed": observed,
        "expected": expected,
    }
    return GroupTest(name, statistic, df, float(chdtrc(df, statistic)), pl.DataFrame(table))

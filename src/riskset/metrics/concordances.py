"""Harrell's and Uno's concordance."""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints, Vector, as_groups, as_weights
from riskset.core.display import Printable
from riskset.core.outcome import Outcome, as_outcome, resolve_cause
from riskset.curves.intervals import limits
from riskset.curves.steps import COMPETING, weighted_counts
from riskset.metrics.horizon import Horizon
from riskset.metrics.inputs import as_horizon, as_score
from riskset.metrics.pairs import ComparablePairs, Tally, require_pairs


@dataclass(frozen=True, repr=False)
class Concordance(Printable):
    """The share of comparable pairs that a score puts in the right order.

    Attributes
    ----------
    estimate, se, lower, upper
        The concordance, its infinitesimal-jackknife standard error, and limits on the logit
        scale.
    concordant, discordant, tied_score
        The comparable pairs, each counted with the product of its weights.
    tied_time, tied_both
        Pairs of events at one time, with different and with equal scores. They are not
        comparable.
    variant
        The name of the definition used.
    """

    estimate: float
    se: float
    lower: float
    upper: float
    concordant: float
    discordant: float
    tied_score: float
    tied_time: float
    tied_both: float
    variant: str
    level: float

    @property
    def pairs(self) -> float:
        """The number of comparable pairs."""
        return self.concordant + self.discordant + self.tied_score

    def _display(self) -> tuple[str, pl.DataFrame]:
        table = {name: [getattr(self, name)] for name in ("estimate", "se", "lower", "upper")}
        return (
            f"{self.variant}, with a {100 * self.level:g}% interval\n"
            f"{self.pairs:,.0f} comparable pairs: {self.concordant:,.0f} concordant, "
            f"{self.discordant:,.0f} discordant, {self.tied_score:,.0f} tied on the score",
            pl.DataFrame(table),
        )


def concordance(
    y: Outcome,
    score: Vector,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    strata: Vector | None = None,
    groups: Vector | None = None,
    level: float = 0.95,
) -> Concordance:
    """Harrell's concordance (C-index) of a score that is higher for an earlier event.

    A row with the event is compared with every row at risk then that did not have the event
    at that time. Tied scores count a half.

    Parameters
    ----------
    cause
        The cause of interest, if several occur. A patient with a competing event will never
        have it, and so stays comparable with later cases (Wolbers): this judges a prediction
        of cumulative incidence. To judge a cause-specific hazard, pass an outcome in which
        the other causes are censored.
    weights
        Sampling weights. A pair counts with the product of its two.
    strata
        Only rows of one stratum are compared.
    groups
        The patient or cluster of each row, for the standard error.
    """
    y = as_outcome(y)
    cause = resolve_cause(y, cause)
    stratum = None if strata is None else as_groups(strata, "strata", len(y))[0]
    ranked = ComparablePairs.of(y, cause, stratum).rank(as_score(score, len(y)))
    mass = as_weights(weights, len(y))
    if weights is not None:
        mass = mass[ranked.order]
    controls = ranked.as_controls(mass, mass)
    require_pairs(controls, mass.sum() ** 2)
    return _summarise(
        controls,
        ranked.as_cases(mass, mass),
        ranked.simultaneous(mass),
        _clusters(groups, ranked.order),
        _variant("Harrell's C", y, cause),
        level,
    )


def uno_concordance(
    y: Outcome,
    score: Vector,
    horizon: float | None = None,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    strata: Vector | None = None,
    groups: Vector | None = None,
    level: float = 0.95,
) -> Concordance:
    """Uno's concordance: pairs are weighted so that it does not depend on the censoring.

    Only events up to the horizon, inclusive, count; by default all do. Late pairs get large
    weights, so choose a horizon at which many are still followed. The other arguments are as for
    `concordance`; `strata` share one censoring curve.
    """
    y = as_outcome(y)
    cause, score = resolve_cause(y, cause), as_score(score, len(y))
    known = Horizon(y, cause, y["time"].max() if horizon is None else as_horizon(horizon))
    mass = as_weights(weights, len(y))
    line = known.timeline
    boost = mass.sum() * line.count(mass).mass[line.last]  # 1 / the chance of being under view

    # Rows at risk beside a case are boosted as it is; earlier competing events, by their own time.
    stratum = None if strata is None else as_groups(strata, "strata", len(y))[0]
    at_risk = ComparablePairs.of(y, cause, stratum, keep_competing=False)
    parts = [(at_risk, mass * boost**2, mass)]
    if (competing := line.kind == COMPETING).any():
        end = ComparablePairs.of(y, cause, stratum).stop if strata is not None else at_risk.n_slots
        first, stop = at_risk.stop * competing, end * competing
        parts.append((replace(at_risk, first=first, stop=stop), mass * boost, mass * boost))
    controls, cases = [], []
    for pairs, as_case, as_control in parts:
        ranked = pairs.rank(score)
        ordered = (as_case * known.is_case)[ranked.order], as_control[ranked.order]
        controls.append(ranked.as_controls(*ordered))
        cases.append(ranked.as_cases(*ordered))
    require_pairs(total := reduce(add, controls), mass.sum() ** 2)
    return _summarise(
        total,
        reduce(add, cases),
        ranked.simultaneous((mass * boost * known.is_case)[ranked.order]),
        _clusters(groups, ranked.order),
        _variant(f"Uno's C up to {known.time:g}", y, cause),
        level,
    )


def _clusters(groups: Vector | None, order: Ints) -> Ints | None:
    return None if groups is None else as_groups(groups, "groups", len(order))[0][order]


def _variant(name: str, y: Outcome, cause: int) -> str:
    competing = ((y["event"] != 0) & (y["event"] != cause)).any()
    return f"{name} for cause {cause}, competing events comparable (Wolbers)" if competing else name


def _summarise(
    controls: Tally,
    cases: Tally,
    simultaneous: tuple[float, float],
    clusters: Ints | None,
    variant: str,
    level: float,
) -> Concordance:
    estimate, pairs = controls.share, float(controls.comparable.sum())
    influence: Floats = controls.influence(estimate) + cases.influence(estimate)
    if clusters is not None:
        influence = weighted_counts(clusters, influence, 0)
    se = 0.0 if estimate in (0, 1) else float(np.sqrt((influence**2).sum())) / pairs
    lower, upper = limits(np.array(estimate), np.array(se), "logit", level)
    concordant, tied = float(controls.concordant.sum()), float(controls.tied.sum())
    return Concordance(
        estimate=estimate,
        se=se,
        lower=float(lower),
        upper=float(upper),
        # Differences of weighted sums can fall a rounding error below 0.
        concordant=max(concordant, 0.0),
        discordant=max(pairs - concordant - tied, 0.0),
        tied_score=max(tied, 0.0),
        tied_time=max(simultaneous[0], 0.0),
        tied_both=max(simultaneous[1], 0.0),
        variant=variant,
        level=level,
    )

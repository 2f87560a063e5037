"""Brier scores and time-dependent AUC."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Vector, as_groups, as_times, as_weights, rows
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, as_outcome, resolve_cause, warn_if_absent
from riskset.curves.groups import split
from riskset.curves.intervals import limits
from riskset.curves.steps import Timeline, ratio, weighted_counts
from riskset.metrics.horizon import GroupedHorizon, Horizon
from riskset.metrics.inputs import as_risk, as_score, columns_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class TimeScore(Printable):
    """A measure at one or several times.

    `table` has a row for each: `time, estimate, se, lower, upper`. The attributes of the same
    names are numbers for one horizon or an integrated score, and otherwise arrays.
    """

    name: str
    estimate: Any
    se: Any
    lower: Any
    upper: Any
    table: pl.DataFrame
    heading: str

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the measure and its interval against time."""
        ax, table = axes(ax), self.table.sort("time")
        (line,) = ax.plot(table["time"], table["estimate"], marker=".")
        band = table["time"], table["lower"], table["upper"]
        ax.fill_between(*band, color=line.get_color(), alpha=0.15, linewidth=0)
        ax.set(xlabel="Time", ylabel=self.name)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        return self.heading, self.table


def time_dependent_auc(
    y: Outcome,
    score: Vector,
    horizon: Vector | float,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    censoring_by: Vector | None = None,
    level: float = 0.95,
) -> TimeScore:
    """The chance that a patient with the event by the horizon scores above one without it.

    This is the cumulative/dynamic AUC, weighted for censoring. A patient with a competing event
    is among those without. For several horizons, `score` is one vector or a column for each.

    Censoring is taken to be unrelated to risk, within each group of `censoring_by` if given.
    """
    y, times = as_outcome(y), as_times(horizon, "horizon")
    mass = as_weights(weights, len(y))
    scores = [as_score(column, len(y)) for column in columns_for(score, times, "score")]
    _refuse_survival(scores, times, "score")
    found = []
    for k, known in enumerate(_horizons(y, cause, times, censoring_by)):
        masses = known.masses(mass)
        known.require_contrast(masses, "The AUC")
        ranked = known.pairs().rank(scores[k % len(scores)])
        ordered, terms = masses[ranked.order], np.empty(len(y))
        controls, cases = ranked.as_controls(ordered, ordered), ranked.as_cases(ordered, ordered)
        terms[ranked.order] = (controls + cases).influence(controls.share)
        influence = known.influence(terms / controls.comparable.sum(), mass)
        found.append((controls.share, np.linalg.norm(influence)))
    estimate, se = np.array(found).T
    return _by_time("Time-dependent AUC", _table(times, estimate, se, level), horizon, level)


def brier_score(
    y: Outcome,
    risk: Vector,
    horizon: Vector | float,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    censoring_by: Vector | None = None,
    level: float = 0.95,
) -> TimeScore:
    """The mean squared error of the predicted risk by the horizon, weighted for censoring.

    For several horizons, `risk` has a column for each. The table also gives `reference`, the
    score of predicting the overall risk for everyone, and `scaled`, the share of that removed.
    `censoring_by` is as for `time_dependent_auc`.
    """
    y, times = as_outcome(y), as_times(horizon, "horizon")
    horizons, mass = _horizons(y, cause, times, censoring_by), as_weights(weights, len(y))
    table, _ = _brier(horizons, risk, times, mass, level, np.zeros(len(times)))
    return _by_time("Brier score", table, horizon, level)


def integrated_brier_score(
    y: Outcome,
    risk: Vector,
    times: Vector,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    censoring_by: Vector | None = None,
    groups: Vector | None = None,
    level: float = 0.95,
) -> TimeScore:
    """The mean Brier score from the first to the last of `times`, by the trapezoid rule.

    `risk` has a column for each time, as from `model.predict_risk(X, times)`. `groups` is
    the patient of each row, for the standard error of the mean.
    """
    y, times = as_outcome(y), as_times(times)
    widths = np.diff(times)
    if not len(widths) or (widths <= 0).any():
        raise InputError("times must hold two or more times, in increasing order.")
    shares = np.convolve(widths, [0.5, 0.5]) / widths.sum()
    horizons, mass = _horizons(y, cause, times, censoring_by), as_weights(weights, len(y))
    table, influence = _brier(horizons, risk, times, mass, level, shares)
    if groups is not None:
        influence = weighted_counts(as_groups(groups, "groups", len(y))[0], influence, 0)
    se = float(np.linalg.norm(influence))
    estimate = float(shares @ table["estimate"].to_numpy())
    lower, upper = map(float, limits(np.array(estimate), np.array(se), "logit", level))
    heading = (
        f"Integrated Brier score from {times[0]:g} to {times[-1]:g}: {estimate:.4g} "
        f"({100 * level:g}% interval {lower:.4g} to {upper:.4g})"
    )
    return TimeScore("Brier score", estimate, se, lower, upper, table, heading)


def _brier(
    horizons: Iterator[Horizon],
    risk: Vector,
    times: Floats,
    mass: Floats,
    level: float,
    shares: Floats,
) -> tuple[pl.DataFrame, Floats]:
    """The score at each time, and each row's influence on their sum in the given shares."""
    risks = [as_risk(column, len(mass)) for column in columns_for(risk, times, "risk")]
    if len(risks) < len(times):
        raise InputError(
            f"risk has one value per row, but needs one for each of {len(times)} times."
        )
    _refuse_survival(risks, times, "risk")
    found, combined = [], np.zeros(len(mass))
    for known, predicted, share in zip(horizons, risks, shares, strict=True):
        masses = known.masses(mass)
        terms, overall = masses * known.squared_error(predicted), masses @ known.is_case
        influence = known.influence(terms, mass)
        combined += share * influence
        found.append((terms.sum(), np.linalg.norm(influence), overall * (1 - overall)))
    estimate, se, reference = np.transpose(found)
    scaled = np.where(reference > 1e-12, 1 - ratio(estimate, reference), np.nan)
    table = _table(times, estimate, se, level).with_columns(reference=reference, scaled=scaled)
    return table.fill_nan(None), combined


def _horizons(
    y: Outcome, cause: int | None, times: Floats, censoring_by: Vector | None
) -> Iterator[Horizon]:
    if not len(times):
        raise InputError("horizon is empty. Pass at least one time.")
    warn_if_absent(y, cause := resolve_cause(y, cause))
    if censoring_by is not None:
        groups = split(censoring_by, len(y), "censoring_by")
        return (GroupedHorizon(y, cause, time, groups) for time in times)
    timeline = Timeline(y, cause)
    return (Horizon(y, cause, time, timeline) for time in times)


def _refuse_survival(columns: list[Floats], times: Floats, name: str) -> None:
    """Refuse probabilities that only ever fall with time."""
    if len(columns) < 2 or any(column.min() < 0 or column.max() > 1 for column in columns):
        return
    change = columns[np.argmax(times)] - columns[np.argmin(times)]
    if change.max() <= 0 and change.min() < 0:
        raise InputError(
            f"{name} falls with time in {rows(change < 0)}, like a survival curve. "
            "Pass risks, as from model.predict_risk(X, times)."
        )


def _table(times: Floats, estimate: Floats, se: Floats, level: float) -> pl.DataFrame:
    lower, upper = limits(estimate, se, "logit", level)
    columns = {"time": times, "estimate": estimate, "se": se, "lower": lower, "upper": upper}
    return pl.DataFrame(columns)


def _by_time(name: str, table: pl.DataFrame, horizon: Vector | float, level: float) -> TimeScore:
    estimate, se, lower, upper = (
        table[column].item() if np.ndim(horizon) == 0 else table[column].to_numpy()
        for column in ("estimate", "se", "lower", "upper")
    )
    heading = f"{name}, with a {100 * level:g}% interval"
    return TimeScore(name, estimate, se, lower, upper, table, heading)

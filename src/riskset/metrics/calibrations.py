"""Whether predicted risks match the risks observed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from scipy.special import expit

from riskset.core.arrays import Floats, Ints, Vector, as_weights
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError
from riskset.core.logistic import logistic_coefs
from riskset.core.options import as_count
from riskset.core.outcome import Outcome, as_outcome, enters_late, resolve_cause
from riskset.curves.intervals import check_level, limits
from riskset.curves.steps import nudged, weighted_counts
from riskset.metrics.bands import RiskBands, quantile_groups
from riskset.metrics.horizon import PartHorizon
from riskset.metrics.inputs import as_horizon, as_risk

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EXTREME = 1e-6  # Risks nearer than this to 0 or 1 are moved in, to have a finite logit.
_RIDGE = 1e-9  # Keeps the curve finite where predictions separate the outcomes.
_BINS = 2048
_BINS_PER_CELL = 8  # Each fold has its own cells, so they are wider.
_CURVE_POINTS = 101
_RANGE = (0.005, 0.995)
_KNOTS = {200: (0.05, 0.275, 0.5, 0.725, 0.95), 100: (0.05, 0.35, 0.65, 0.95), 30: (0.1, 0.5, 0.9)}
"""The quantiles at which knots lie, by the least number of cases and of others."""


@dataclass(frozen=True, repr=False)
class CalibrationMeasures:
    """How far the smoothed observed risk lies from the predicted risk.

    Attributes
    ----------
    score
        1 less the mean height of the area between the curve and the diagonal, over the range of
        the central 99% of predictions. 1 is perfect.
    mean_gap
        The mean over patients of the absolute gap between the curve and the diagonal.
    slope
        Of the outcome on the logit of risk: below 1, predictions are too extreme. None if
        predictions are all alike or separate the outcomes completely.
    observed, expected
        The overall risk by the horizon, and the mean prediction.
    curve
        `predicted, observed` across that range.
    """

    score: float
    mean_gap: float
    slope: float | None
    observed: float
    expected: float
    curve: pl.DataFrame

    @property
    def observed_expected(self) -> float:
        """Observed over expected risk: above 1, predictions are too low."""
        return self.observed / self.expected if self.expected else np.inf


@dataclass(frozen=True, repr=False)
class Calibration(CalibrationMeasures, Printable):
    """The measures of `CalibrationMeasures`, and a `table` by group of predicted risk.

    It has `group, patients, events, predicted, observed, lower, upper`. The counts are
    unweighted, and `events` are those seen by the horizon. `observed` is the group's
    Aalen-Johansen estimate, null if its follow-up falls short.
    """

    horizon: float
    table: pl.DataFrame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the smoothed curve and the groups, against the diagonal."""
        ax, groups = axes(ax), self.table.drop_nulls()
        (line,) = ax.plot(self.curve["predicted"], self.curve["observed"])
        ax.vlines(groups["predicted"], groups["lower"], groups["upper"], line.get_color(), lw=1)
        ax.plot(groups["predicted"], groups["observed"], "o", color=line.get_color(), markersize=4)
        top = min(1.05 * max(ax.dataLim.x1, ax.dataLim.y1), 1)
        ax.axline((0, 0), slope=1, color="0.6", linestyle="--", linewidth=1, zorder=0)
        ax.set(xlabel=f"Predicted risk by {self.horizon:g}", ylabel="Observed risk")
        ax.set(xlim=(0, top), ylim=(0, top), aspect="equal")
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        slope = "undefined" if self.slope is None else f"{self.slope:.3f}"
        return (
            f"Calibration at {self.horizon:g}: score {self.score:.3f}, mean gap "
            f"{self.mean_gap:.4f}, slope {slope}, observed/expected {self.observed_expected:.3f}",
            self.table,
        )


def calibration(
    y: Outcome,
    risk: Vector,
    horizon: float,
    *,
    cause: int | None = None,
    weights: Vector | None = None,
    n_groups: int = 10,
    level: float = 0.95,
) -> Calibration:
    """Compare predicted risks of the event by the horizon with what happened.

    Patients censored earlier are weighted for, not dropped, and one with a competing event
    counts as not having the event.

    Parameters
    ----------
    risk
        Each patient's predicted cumulative incidence at the horizon.
    n_groups
        The number of groups in `.table`; the other measures do not depend on it.
    """
    y, horizon = as_outcome(y), as_horizon(horizon)
    cause, risk, mass = resolve_cause(y, cause), as_risk(risk, len(y)), as_weights(weights, len(y))
    check_level(level)
    n_groups = as_count("n_groups", n_groups, most=1000)
    if not (counted := mass > 0).all():
        y, risk, mass = y[counted], risk[counted], mass[counted]
    measures = Calibrator(y, risk, horizon, cause).measure(mass)
    groups = [
        (number, *_group(y[rows], risk[rows], mass[rows], cause, horizon, level))
        for number, rows in enumerate(quantile_groups(risk, n_groups), 1)
    ]
    names = ["group", "patients", "events", "predicted", "observed", "lower", "upper"]
    table = pl.DataFrame(groups, names, orient="row").fill_nan(None)
    return Calibration(**vars(measures), horizon=horizon, table=table)


class Calibrator:
    """Checked predictions, binned once, to measure under many sets of bootstrap counts.

    With a `fold` for each row, the slope sets patients only against others of their fold.
    """

    def __init__(
        self, y: Outcome, risk: Floats, horizon: float, cause: int, fold: Ints | None = None
    ) -> None:
        self._bands = RiskBands(y, cause, horizon, risk)
        self._risk, self._logit = risk, _logit(risk)
        # Bins this narrow change no measure before the fourth decimal, and make fits cheap.
        place = (self._logit - self._logit.min()) / max(np.ptp(self._logit), 1e-6)
        self._bin = (place * (_BINS - 1)).astype(np.int64)
        self._fold = np.zeros(len(y), np.int64) if fold is None else fold
        self._cell = (self._fold * _BINS + self._bin) // (_BINS_PER_CELL if self._fold.any() else 1)

    def measure(self, weights: Floats) -> CalibrationMeasures:
        """The measures under these weights."""
        masses, is_case = self._bands.masses(weights), self._bands.known.is_case
        self._bands.known.require_contrast(masses, "Calibration")
        population = self._bands.population(weights, masses)
        x, totals, cases = _binned(self._bin, masses, self._logit, is_case)
        rarer = min(int(np.count_nonzero(masses[rows])) for rows in (is_case, ~is_case))
        knots = _knots(x, totals, rarer)
        design = _natural_spline(x, knots)
        # With no spread in the predictions, the curve is flat at the overall risk.
        coef = _regress(design[:, : len(x)], cases, totals)

        def smoothed(risk: Floats) -> Floats:
            return expit(_natural_spline(_logit(risk), knots)[:, : len(coef)] @ coef)

        predicted, shares = _binned(self._bin, population, self._risk)
        lowest, highest = _quantiles(predicted, shares, _RANGE)
        grid = np.linspace(lowest, highest, _CURVE_POINTS)
        observed = smoothed(grid)
        gaps = np.abs(observed - grid)
        return CalibrationMeasures(
            score=1 - float((gaps[1:] + gaps[:-1]).mean() / 2),
            mean_gap=float(shares @ np.abs(smoothed(predicted) - predicted)),
            slope=self._slope(masses),
            observed=float(cases.sum()),
            expected=float(shares @ predicted),
            curve=pl.DataFrame({"predicted": grid, "observed": observed}),
        )

    def _slope(self, masses: Floats) -> float | None:
        """With an intercept for each fold. None if the predictions separate the outcomes."""
        is_case = self._bands.known.is_case
        x, totals, cases, fold = _binned(self._cell, masses, self._logit, is_case, self._fold)
        fold, rising, falling = (fold / totals).round(), False, False
        within = fold[:, None] == np.unique(fold)
        for own in within.T:
            of_cases, of_others = x[own & (cases > 0)], x[own & (cases < totals)]
            rising |= of_cases.max(initial=-np.inf) > of_others.min(initial=np.inf)
            falling |= of_cases.min(initial=np.inf) < of_others.max(initial=-np.inf)
        if not (rising and falling):
            return None
        return float(_regress(np.column_stack([x, within]), cases, totals)[0])


def _binned(bins: Ints, mass: Floats, position: Floats, *flags: Vector) -> list[Floats]:
    """For bins that hold any mass: the mean position, the mass, and the mass flagged."""
    totals = weighted_counts(bins, mass, _BINS)
    used = totals > 0
    moment, *flagged = (
        weighted_counts(bins, mass * values, _BINS)[used] for values in (position, *flags)
    )
    return [moment / totals[used], totals[used], *flagged]


def _logit(risk: Floats) -> Floats:
    inside = np.clip(risk, _EXTREME, 1 - _EXTREME)
    return np.log(inside / (1 - inside))


def _quantiles(ordered: Floats, shares: Floats, probabilities: tuple[float, ...]) -> Floats:
    return ordered[np.searchsorted(np.cumsum(shares), probabilities)]


def _knots(x: Floats, totals: Floats, rarer: int) -> Floats:
    places = next((places for least, places in _KNOTS.items() if rarer >= least), ())
    return np.unique(_quantiles(x, totals, places))


def _natural_spline(x: Floats, knots: Floats) -> Floats:
    """Columns 1, x and one per inner knot: cubic between the outer knots, straight beyond."""
    columns = [np.ones_like(x), x]
    if len(knots) > 2:
        beyond = np.maximum(x - knots[:, None], 0) / (knots[-1] - knots[0])
        cubes = beyond * beyond * beyond
        slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        columns.extend((slopes[:-1] - slopes[-1]) * (knots[-1] - knots[0]) ** 2)
    return np.column_stack(columns)


def _regress(design: Floats, cases: Floats, totals: Floats) -> Floats:
    penalty = np.full(design.shape[1], _RIDGE)
    coef: Floats = logistic_coefs(design, cases / totals, totals[None], penalty)[0]
    return coef


def _group(
    y: Outcome, risk: Floats, weights: Floats, cause: int, horizon: float, level: float
) -> tuple[float, ...]:
    counts = len(y), int(((y["event"] == cause) & (y["time"] <= nudged(np.array(horizon)))).sum())
    try:
        known = PartHorizon(y, cause, horizon)
        masses = known.masses(weights)
    except InputError:  # The group's follow-up does not span the horizon.
        return *counts, float(np.average(risk, weights=weights)), np.nan, np.nan, np.nan
    terms = masses * known.is_case
    observed, se = min(terms.sum(), 1.0), np.linalg.norm(known.influence(terms, weights))
    if terms.any() and (masses - terms).any():
        lower, upper = limits(np.array(observed), np.array(se), "logit", level)
    else:  # With no spread to go by, take the exact binomial limit at the effective size.
        margin = 1 - ((1 - level) / 2) ** (masses @ masses)
        lower, upper = np.clip([observed - margin, observed + margin], 0, 1)
    predicted = np.average(risk, weights=masses if enters_late(y) else weights)
    return *counts, float(predicted), float(observed), float(lower), float(upper)

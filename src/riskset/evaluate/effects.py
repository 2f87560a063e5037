"""The shape of one variable's effect: on any model's risk, or on a Cox model's hazard."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from riskset.core.arrays import Floats, Seed
from riskset.core.display import Printable, axes, plain
from riskset.core.effect_plot import draw_effect, is_continuous
from riskset.core.errors import InputError
from riskset.core.frames import require_columns
from riskset.core.outcome import Outcome, as_outcome, resolve_cause
from riskset.curves import cumulative_incidence
from riskset.curves.results import IncidenceCurve
from riskset.evaluate.fitting import as_named, indexable
from riskset.evaluate.scoring import interval
from riskset.evaluate.wrapper import Wrapper
from riskset.metrics.inputs import as_horizon
from riskset.models.cox.regression import HazardRegression
from riskset.models.pipeline import with_curves
from riskset.prepare.table import Predictors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LEVELS = 20
_LEAST_RISK = 1e-12


@dataclass(frozen=True, repr=False)
class Effect(Printable):
    """A curve over one variable's values.

    Attributes
    ----------
    table
        `value, estimate, lower, upper`. A null value is the effect of being missing.
    curves
        For partial dependence, each sampled patient's own curve: patients x rows of `table`.
    """

    variable: str
    measure: str
    table: pl.DataFrame
    curves: Floats | None = None

    def plot(self, ax: Axes | None = None, n_curves: int = 40) -> Axes:
        """Draw the curve, its band and some patients' own curves, with "missing" beside them."""
        ax = axes(ax)
        draw_effect(ax, self.table)
        known = self.table["value"].is_not_null()
        if self.curves is not None and is_continuous(self.table["value"]):
            own = self.curves[:n_curves, known.to_numpy()].T
            ax.plot(self.table["value"].drop_nulls(), own, color="0.6", linewidth=0.4, zorder=1)
        ax.set(xlabel=plain(self.variable), ylabel=self.measure)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame | None]:
        return f"{self.measure} by {self.variable}", self.table


def partial_dependence(
    model: Any,
    X: Predictors,
    variable: str,
    horizon: float,
    *,
    n_points: int = 20,
    max_rows: int = 500,
    random_state: Seed = 0,
) -> Effect:
    """How any model's log risk at the horizon changes when one variable is set to each value.

    Each of up to `max_rows` patients has a curve, centred on its own mean. The estimate is their
    median, and the band holds the middle 80% of them: it shows interaction, not uncertainty.
    """
    model = with_curves(model)
    frame = as_named(indexable(X))
    values = _values(frame, variable, n_points)
    rows = np.random.default_rng(random_state).permutation(len(frame))[:max_rows]
    copies = frame[np.repeat(rows, len(values))].with_columns(
        values.gather(np.tile(range(len(values)), len(rows)))
    )
    risk = model.predict_risk(copies, as_horizon(horizon)).reshape(len(rows), len(values))
    curves = np.log(np.maximum(risk, _LEAST_RISK))
    curves -= curves[:, values.is_not_null().to_numpy()].mean(axis=1, keepdims=True)
    lower, median, upper = np.quantile(curves, [0.1, 0.5, 0.9], axis=0)
    return Effect(variable, "Change in log risk", _table(values, median, lower, upper), curves)


def cox_effect(model: Any, X: Predictors, variable: str, *, n_points: int = 60) -> Effect:
    """A Cox model's log hazard ratio over one variable, with a 95% band.

    It is a line, a spline or steps, as the model or its pipeline has it. The reference is the
    variable's median or commonest level. In interactions, other variables are held at theirs.
    """
    frame = as_named(indexable(X))
    values = _values(frame, variable, n_points)
    typical = pl.DataFrame([_typical(column) for column in frame])
    rows = pl.concat(
        [typical[[0] * len(values)].with_columns(values), typical], how="vertical_relaxed"
    )
    while not isinstance(model, HazardRegression):
        if isinstance(model, Pipeline):
            model, rows = model[-1], model[:-1].transform(rows) if len(model) > 1 else rows
        elif isinstance(model, Wrapper):
            model, rows = model.model_, model.inputs(rows)
        else:
            raise InputError(
                f"cox_effect needs a Cox model, not {type(model).__name__}. Use partial_dependence."
            )
    design = model.design_matrix(rows)
    contrast = design[:-1] - design[-1]
    estimate = contrast @ np.nan_to_num(model.coef_)
    variance = ((contrast @ np.nan_to_num(model.covariance_)) * contrast).sum(axis=1)
    estimate[contrast[:, np.isnan(model.covariance_.diagonal())].any(axis=1)] = np.nan
    lower, upper = interval(estimate, np.sqrt(np.maximum(variance, 0)))
    return Effect(variable, "Log hazard ratio", _table(values, estimate, lower, upper))


def missingness_curves(
    X: Predictors, y: Outcome, variable: str, *, cause: int | None = None
) -> IncidenceCurve:
    """The cumulative incidence of patients with a value of `variable`, and of those without."""
    frame, y = as_named(X), as_outcome(y)
    require_columns(frame.columns, [variable], "X")
    group = np.where(frame[variable].is_null(), "missing", "recorded")
    return cumulative_incidence(y, resolve_cause(y, cause), by=group)


def _values(frame: pl.DataFrame, variable: str, n_points: int) -> pl.Series:
    """A variable's levels, or even steps over its central 95%; then null, if it is ever missing."""
    require_columns(frame.columns, [variable], "X")
    known = frame[variable].drop_nulls()
    if known.is_empty() or n_points < 2:
        raise InputError(f"An effect needs values in {variable!r}, and n_points of 2 or more.")
    if known.dtype.is_numeric() and known.n_unique() > 2:
        low, high = np.quantile(known, [0.025, 0.975])
        values = pl.Series(variable, np.linspace(low, high, n_points)).unique().sort()
    else:
        counts = known.alias("level").value_counts().sort(-pl.col("count").cast(int), "level")
        values = counts["level"].head(_MOST_LEVELS).sort().alias(variable)
    return values.extend_constant(None, int(frame[variable].has_nulls()))


def _typical(column: pl.Series) -> pl.Series:
    known = column.drop_nulls().sort()
    if known.is_empty():
        return column.head(1)
    return (
        known.slice((len(known) - 1) // 2, 1)
        if known.dtype.is_numeric()
        else known.mode().sort().head(1)
    )


def _table(values: pl.Series, estimate: Floats, lower: Floats, upper: Floats) -> pl.DataFrame:
    columns = {"value": values, "estimate": estimate, "lower": lower, "upper": upper}
    return pl.DataFrame(columns, nan_to_null=True)

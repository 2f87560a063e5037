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
from riskset.core.options import as_count, as_generator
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
_MOST_CODES = 10  # So few numbers may be codes of categories, with nothing between them.
_CENTRAL = 0.025, 0.975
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
    model, X = with_curves(model), indexable(X)
    values = _values(X, variable, n_points)
    rows = as_generator(random_state).permutation(X.shape[0])[: as_count("max_rows", max_rows)]
    copies = as_named(X[rows])[np.repeat(range(len(rows)), len(values))].to_dict()
    copies[variable] = values.gather(np.tile(range(len(values)), len(rows)))
    risk = model.predict_risk(pl.DataFrame(copies), as_horizon(horizon)).reshape(
        len(rows), len(values)
    )
    curves = np.log(np.maximum(risk, _LEAST_RISK))
    curves -= curves[:, values.is_not_null().to_numpy()].mean(axis=1, keepdims=True)
    lower, median, upper = np.quantile(curves, [0.1, 0.5, 0.9], axis=0)
    return Effect(variable, "Change in log risk", _table(values, median, lower, upper), curves)


def cox_effect(model: Any, X: Predictors, variable: str, *, n_points: int = 60) -> Effect:
    """A Cox model's log hazard ratio over one variable, with a 95% band.

    It is a line, a spline or steps, as the model or its pipeline has it. The reference is the
    variable's median or commonest level. In interactions, other variables are held at theirs.
    """
    X = indexable(X)
    values = _values(X, variable, n_points)
    frame = as_named(model.inputs(X) if isinstance(model, Wrapper) else X)
    # A row for each value, and a last one for the reference.
    columns = {own.name: _typical(own.alias(""))[[0] * (len(values) + 1)] for own in frame}
    if variable in columns:
        columns[variable] = values.cast(columns[variable].dtype).append(columns[variable][:1])
    rows = pl.DataFrame(columns)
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
    if len(values) > 1 and not contrast.any():
        raise InputError(
            f"No term of the model changes with {variable!r}, so it has no hazard ratio. "
            "For a stratum, use partial_dependence."
        )
    estimate = contrast @ np.nan_to_num(model.coef_)
    variance = ((contrast @ np.nan_to_num(model.covariance_)) * contrast).sum(axis=1)
    estimate[contrast[:, np.isnan(model.covariance_.diagonal())].any(axis=1)] = np.nan
    lower, upper = interval(estimate, np.sqrt(np.maximum(variance, 0)))
    return Effect(variable, "Log hazard ratio", _table(values, estimate, lower, upper))


def missingness_curves(
    X: Predictors, y: Outcome, variable: str, *, cause: int | None = None
) -> IncidenceCurve:
    """The cumulative incidence of patients with a value of `variable`, and of those without."""
    y, column = as_outcome(y), _column(X, variable)
    group = column.is_null().replace_strict({True: "missing", False: "recorded"})
    return cumulative_incidence(y, resolve_cause(y, cause), by=group)


def has_levels(column: pl.Series) -> bool:
    """Whether an effect is taken at the values that occur, as against at even steps."""
    return not column.dtype.is_numeric() or column.drop_nulls().n_unique() <= _MOST_CODES


def _column(X: Predictors, variable: str) -> pl.Series:
    """Without its name, which Polars could take for a pattern."""
    return as_named(X, [variable]).to_series().alias("")


def _values(X: Predictors, variable: str, n_points: int) -> pl.Series:
    """A variable's levels, or even steps over its central 95%; then null, if it is ever missing."""
    column = _column(X, variable)
    known, n_points = column.drop_nulls(), as_count("n_points", n_points, least=2)
    if known.is_empty():
        raise InputError(f"Column {variable!r} has no values, so it has no effect.")
    if has_levels(known):
        counts = known.alias("level").value_counts().sort(-pl.col("count").cast(int), "level")
        values = counts["level"].head(_MOST_LEVELS).sort()
    else:
        low, high = np.quantile(known, _CENTRAL)
        if low == high:  # Nearly everyone has one value, as with a rare count.
            low, high = np.sort([low, *np.quantile(known.unique(), _CENTRAL)])[[0, -1]]
        steps = np.linspace(low, high, n_points)
        values = pl.Series(np.unique(steps.round() if known.dtype.is_integer() else steps))
    return values.extend_constant(None, int(column.has_nulls()))


def _typical(column: pl.Series) -> pl.Series:
    """The median or the commonest level, as a column of one row."""
    known = column.drop_nulls()
    if known.is_empty():
        return column.head(1)
    if known.dtype.is_numeric():
        return pl.Series([known.quantile(0.5, "lower")]).cast(known.dtype)
    return known.mode().sort().head(1)


def _table(values: pl.Series, estimate: Floats, lower: Floats, upper: Floats) -> pl.DataFrame:
    columns = {"value": values, "estimate": estimate, "lower": lower, "upper": upper}
    return pl.DataFrame(columns, nan_to_null=True)

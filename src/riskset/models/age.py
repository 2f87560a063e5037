"""The baseline that any model should beat: what happened to others of the same age."""

from typing import Self

import numpy as np

from riskset.core.arrays import Floats, Ints, Vector
from riskset.core.errors import InputError
from riskset.core.frames import as_columns
from riskset.core.outcome import Outcome
from riskset.curves.steps import Timeline
from riskset.models.base import TabularModel
from riskset.prepare.table import Predictors, Table

_MOST_BANDS = 20
_EVENTS_PER_BAND = 25
_GRID_POINTS = 200


class AgeCurves(TabularModel):
    """Kaplan-Meier curves, or Aalen-Johansen with several causes, by bands of one `column`.

    There are up to 20 bands of equal size, and fewer when events are few. A patient whose value
    is missing gets the curve of everyone.
    """

    def __init__(
        self, column: str = "age", cause: int | None = None, unknown: str = "error"
    ) -> None:
        self.column = column
        self.cause = cause
        self.unknown = unknown

    def fit(self, X: Predictors, y: Outcome, sample_weight: Vector | None = None) -> Self:
        """Estimate each band's curves."""
        table, y, weights = self._learn_inputs(as_columns(X, "X", [self.column]), y, sample_weight)
        values = table.column(0)
        if table.variables[0].kind == "category" or np.isnan(values).all():
            raise InputError(f"Column {self.column!r} must hold numbers to be cut into bands.")
        n_bands = np.clip((y["event"] == self.cause_).sum() // _EVENTS_PER_BAND, 2, _MOST_BANDS)
        known = values[~np.isnan(values) & (weights > 0)]
        cuts = np.unique(np.quantile(known, np.arange(1, n_bands) / n_bands, method="lower"))
        self.edges_ = cuts[cuts < known.max()]
        events = y["time"][y["event"] > 0]
        self.times_ = np.unique(np.quantile(events, np.linspace(0, 1, _GRID_POINTS)))
        band = self._bands(table)
        members = [weights * (band == b) for b in range(len(self.edges_) + 1)] + [weights]
        self.curves_ = np.array([self._curves(y, cause, members) for cause in self.causes_])
        return self

    def predict(self, X: Predictors) -> Floats:
        """The band's mean risk over the event times of training."""
        band = self._bands(self._read(X))
        return self.curves_[self.causes_.index(self.cause_)].mean(axis=1)[band]

    def _incidence(self, X: Predictors, times: Floats) -> Floats:
        def at_times(curve: Floats) -> Floats:
            return np.interp(times, self.times_, curve, left=0)

        return np.apply_along_axis(at_times, 2, self.curves_)[:, self._bands(self._read(X))]

    def _bands(self, table: Table) -> Ints:
        values = table.column(0)
        return np.where(
            np.isnan(values), len(self.edges_) + 1, np.searchsorted(self.edges_, values)
        )

    def _curves(self, y: Outcome, cause: int, members: list[Floats]) -> list[Floats]:
        line = Timeline(y, cause)
        reached = np.searchsorted(line.times, self.times_, "right") - 1
        return [line.count(weights).incidence[reached].clip(0, 1) for weights in members]

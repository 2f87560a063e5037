"""Censoring weights estimated within bands of predicted risk.

Sicker patients are often followed for a different time. One censoring curve for everyone would
then make true risks look miscalibrated; a curve for each band does not.
"""

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, enters_late
from riskset.curves.groups import rows_by_code
from riskset.metrics.horizon import GroupedHorizon, Horizon

_BANDS = (10, 5, 2)
_ROWS_PER_BAND = 100


def quantile_groups(risk: Floats, count: int) -> list[Ints]:
    """The rows of up to `count` groups of similar size, by rising risk. Ties stay together."""
    cuts = np.sort(risk)[np.arange(1, count) * len(risk) // count]
    groups = rows_by_code(np.searchsorted(cuts, risk, "right"))
    return [rows for rows in groups if len(rows)]


class RiskBands:
    """An outcome at one horizon, in as many bands as have follow-up to reach it."""

    def __init__(self, y: Outcome, cause: int, horizon: float, risk: Floats) -> None:
        self.known = Horizon(y, cause, horizon)
        self._y, self._risk, self._late = y, risk, enters_late(y)
        self._bands: dict[int, GroupedHorizon] = {}

    def masses(self, weights: Floats) -> Floats:
        """As `Horizon.masses`, with each band keeping its own share of the weight."""
        for count in _BANDS:
            if count * _ROWS_PER_BAND <= len(weights):
                try:
                    return self._within(count).masses(weights)
                except InputError:  # A band has too little follow-up: try wider ones.
                    continue
        return self.known.masses(weights)

    def population(self, weights: Floats, masses: Floats) -> Floats:
        """Each row's share in a mean of predictions. Late entrants are a selected sample."""
        return masses if self._late else weights / weights.sum()

    def _within(self, count: int) -> GroupedHorizon:
        if count not in self._bands:
            groups = dict(enumerate(quantile_groups(self._risk, count)))
            self._bands[count] = GroupedHorizon(self._y, self.known.cause, self.known.time, groups)
        return self._bands[count]

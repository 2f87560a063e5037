"""The net benefit of acting on predicted risks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riskset.core.arrays import Vector, as_times, as_weights
from riskset.core.display import Printable, axes
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome, as_outcome, resolve_cause, warn_if_absent
from riskset.curves.steps import to_end
from riskset.metrics.bands import RiskBands
from riskset.metrics.inputs import as_horizon, as_risk

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class DecisionCurve(Printable):
    """`table` has `threshold, treated, net_benefit, treat_all`; treating no one has benefit 0.

    `treated` is the share of patients whose risk is at or above the threshold.
    """

    horizon: float
    table: pl.DataFrame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw net benefit against the threshold, beside treating everyone and no one."""
        ax, table = axes(ax), self.table.sort("threshold")
        ax.plot(table["threshold"], table["net_benefit"], label="Treat by predicted risk")
        ax.plot(table["threshold"], table["treat_all"], "--", color="0.4", label="Treat everyone")
        ax.axhline(0, color="0.6", linewidth=1, label="Treat no one", zorder=0)
        top = max(ax.dataLim.y1, 0.01)
        ax.set(xlabel=f"Threshold of risk by {self.horizon:g}", ylabel="Net benefit")
        ax.set_ylim(-0.25 * top, 1.1 * top)
        ax.legend(frameon=False)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        return f"Net benefit at {self.horizon:g}, in true positives per patient", self.table


def decision_curve(
    y: Outcome,
    risk: Vector,
    horizon: float,
    *,
    thresholds: Vector | None = None,
    cause: int | None = None,
    weights: Vector | None = None,
) -> DecisionCurve:
    """The net benefit of treating those whose risk by the horizon reaches each threshold.

    It is the share of true positives, less that of false positives times the threshold's odds
    (Vickers and Elkin 2006). Thresholds default to 0.01, 0.02, ..., 0.99.
    """
    y, horizon = as_outcome(y), as_horizon(horizon)
    risk, mass = as_risk(risk, len(y)), as_weights(weights, len(y))
    cuts = np.arange(1, 100) / 100 if thresholds is None else as_times(thresholds, "thresholds")
    if not len(cuts) or cuts.max() >= 1:
        raise InputError("thresholds must be one or more risks below 1, such as [0.05, 0.1].")
    warn_if_absent(y, cause := resolve_cause(y, cause))
    bands = RiskBands(y, cause, horizon, risk)
    masses, is_case, order = bands.masses(mass), bands.known.is_case, np.argsort(risk)
    below, odds = np.searchsorted(risk[order], cuts), cuts / (1 - cuts)
    true, false, treated = (
        np.append(to_end(shares[order]), 0)
        for shares in (masses * is_case, masses * ~is_case, bands.population(mass, masses))
    )
    table = {
        "threshold": cuts,
        "treated": treated[below],
        "net_benefit": true[below] - odds * false[below],
        "treat_all": true[0] - odds * false[0],
    }
    return DecisionCurve(horizon, pl.DataFrame(table))

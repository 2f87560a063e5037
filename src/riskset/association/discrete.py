"""The likelihood of a first flag in discrete time, when every period's flag may be wrong.

The true hazard in period j is expit(intercept_j + x'beta). Follow-up ends in period m, at the
first flag or by censoring. A patient's likelihood sums over the unseen period of onset: one of
1 to m, or later.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from riskset.association.compress import Rows
from riskset.association.likelihood import TINY
from riskset.association.quadrature import Nodes
from riskset.core.arrays import Bools, Floats, Ints

MAX_PERIODS = 60


def kinds_of(periods: Ints, flagged: Bools) -> Ints:
    """One number for a row's last period and whether it ended with a flag."""
    return 2 * (periods - 1) + flagged


@dataclass(frozen=True)
class _Ending:
    """The cells of one kind: their hazard by period, and their chance of each onset."""

    cells: slice
    flagged: int
    hazard: Floats
    onset: Floats

    def seen_given_onset(self, a: Floats, b: Floats) -> Floats:
        """Onsets x nodes: the chance of no flag before the last period, and of what it showed."""
        last = self.hazard.shape[1]
        well = np.arange(last)[:, None]
        ill = b**well * (1 - a) ** (last - 1 - well) * (a if self.flagged else 1 - a)
        return np.vstack([ill, b ** (last - 1) * (1 - b if self.flagged else b)])


class PeriodSurface:
    """A `Surface` whose coefficients are an intercept for each period, then the slopes."""

    def __init__(self, rows: Rows, coefs: Floats, fine: bool) -> None:
        self._periods = len(coefs) - len(rows.columns) + 1
        self._cells = rows.cells(np.concatenate([[0.0], coefs[self._periods :]]), fine)
        self._endings = list(self._split(coefs[: self._periods]))

    def loglik(self, a: Floats, b: Floats) -> Floats:
        total = np.zeros(len(a))
        for ending in self._endings:
            chances = ending.onset @ ending.seen_given_onset(a, b)
            total += self._cells.weights[ending.cells] @ np.log(chances + TINY)
        return total

    def derivatives(self, nodes: Nodes) -> tuple[Floats, Floats]:
        cells, first = self._cells, self._periods
        size = first + cells.sums.shape[1] - 1
        scores, hessian = np.zeros((len(nodes.weights), size)), np.zeros((size, size))
        curvature = np.empty(len(cells.eta))
        for ending in self._endings:
            by_period, between_periods = _period_derivatives(ending, nodes)
            last = ending.hazard.shape[1]
            weights, sums = cells.sums[ending.cells, 0], cells.sums[ending.cells, 1:]
            scores[:, :last] += np.tensordot(weights, by_period, 1).T
            scores[:, first:] += by_period.sum(axis=1).T @ sums
            hessian[:last, :last] += np.tensordot(weights, between_periods, 1)
            hessian[:last, first:] += between_periods.sum(axis=2).T @ sums
            curvature[ending.cells] = between_periods.sum(axis=(1, 2))
        hessian[first:, :first] = hessian[:first, first:].T
        hessian[first:, first:] = cells.outer(curvature)[1:, 1:]
        return scores, hessian

    def _split(self, intercepts: Floats) -> Iterator[_Ending]:
        kinds, starts, counts = np.unique(self._cells.kinds, return_index=True, return_counts=True)
        for kind, start, count in zip(kinds, starts, counts, strict=True):
            cells = slice(start, start + count)
            eta = self._cells.eta[cells, None] + intercepts[: kind // 2 + 1]
            hazard, ones = expit(eta), np.ones((count, 1))
            onset = np.hstack([ones, expit(-eta).cumprod(axis=1)]) * np.hstack([hazard, ones])
            yield _Ending(cells, kind % 2, hazard, onset)


def _period_derivatives(ending: _Ending, nodes: Nodes) -> tuple[Floats, Floats]:
    """By each period's log-odds: cells x periods x nodes of scores, and each cell's Hessian."""
    hazard, last = ending.hazard, ending.hazard.shape[1]
    seen = ending.seen_given_onset(*nodes.points.T)
    chances = ending.onset @ seen + TINY
    at_risk = np.tri(last + 1, last).T  # Periods x onsets.
    complete = np.eye(last, last + 1) - hazard[:, :, None] * at_risk  # The score given the onset.
    scores = (complete * ending.onset[:, None]) @ seen / chances[:, None]
    posterior = ending.onset * ((nodes.weights / chances) @ seen.T)
    hessian = (complete * posterior[:, None]) @ complete.mT - (scores * nodes.weights) @ scores.mT
    hessian -= (hazard * (1 - hazard) * (posterior @ at_risk.T))[:, :, None] * np.eye(last)
    return scores, hessian

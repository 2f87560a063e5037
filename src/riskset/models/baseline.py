"""Absolute risk from proportional cause-specific hazards."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel


@dataclass(frozen=True)
class Baseline:
    """The jumps of each cause's hazard for a patient whose linear predictors are all 0.

    Attributes
    ----------
    times
        Ascending times at which any cause jumps.
    log_jumps
        Causes x times; minus infinity where a cause does not jump.
    """

    times: Floats
    log_jumps: Floats

    def __post_init__(self) -> None:
        if self.log_jumps.ndim != 2 or self.log_jumps.shape[1:] != self.times.shape:
            raise ValueError("A baseline needs one jump per cause and time.")

    @classmethod
    def merge(cls, hazards: Sequence[tuple[Floats, Floats]]) -> "Baseline":
        """Join each cause's event times and log jumps on one time axis."""
        times = np.unique(np.concatenate([own_times for own_times, _ in hazards]))
        log_jumps = np.full((len(hazards), len(times)), -np.inf)
        for row, (own_times, own_jumps) in zip(log_jumps, hazards, strict=True):
            row[np.searchsorted(times, own_times)] = own_jumps
        return cls(times, log_jumps)

    def incidence(self, eta: Floats, times: Floats) -> Floats:
        """Causes x patients x ascending `times`, from `eta` as patients x causes."""
        if eta.shape[1] != len(self.log_jumps):
            raise ValueError("A baseline needs one linear predictor per cause.")
        reached = np.searchsorted(self.times, times, side="right")
        with np.errstate(over="ignore"):
            if len(self.log_jumps) == 1:
                log_hazard = np.logaddexp.accumulate(np.append(-np.inf, self.log_jumps[0]))
                return -np.expm1(-np.exp(log_hazard[reached] + eta))[None]
        level = self.log_jumps.max(axis=1, initial=-700.0)
        rates = np.exp(np.minimum(eta + level, 600.0), order="C")
        return _competing(rates, np.exp(self.log_jumps.T - level, order="C"), reached)


@kernel
def _competing(rates: Floats, jumps: Floats, reached: Ints) -> Floats:
    """Share each fall in survival among the causes, in proportion to their hazards."""
    n_rows, n_causes = rates.shape
    incidence = np.zeros((n_causes, n_rows, len(reached)))
    so_far = np.empty(n_causes)
    for i in range(n_rows):
        so_far[:] = 0.0
        survival, done = 1.0, 0
        for t in range(len(reached)):
            for k in range(done, reached[t]):
                hazard = 0.0
                for c in range(n_causes):
                    hazard += rates[i, c] * jumps[k, c]
                if hazard > 0:
                    fall = -survival * np.expm1(-hazard)
                    survival -= fall
                    for c in range(n_causes):
                        so_far[c] += fall * (rates[i, c] * jumps[k, c] / hazard)
            done = reached[t]
            for c in range(n_causes):
                incidence[c, i, t] = min(so_far[c], 1.0)
    return incidence

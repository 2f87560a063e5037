"""A Cox model of when follow-up ends, and the weights that make it independent of baseline."""

from dataclasses import dataclass

import numpy as np

from riskset.core.arrays import Floats, Ints
from riskset.core.outcome import outcome
from riskset.core.risksets import RiskSets
from riskset.incidence.kernels import kernel_sums
from riskset.incidence.status import CurrentStatus, standardised
from riskset.models.cox import maximise

_MAX_TIMES = 20_000
_STEPS_PER_SPREAD = 2_000
_TYPICAL_PATIENTS = 32
_LEAST_CHANCE = 1e-100  # Keeps weights, and their squares, finite under a model that fits badly.


@dataclass(frozen=True)
class FollowUpModel:
    """The chance that each patient's follow-up ends when it does.

    Patients with the longest follow-up count as censored: under a data cut they are many, and
    taking them for tied events would shrink every coefficient.

    Attributes
    ----------
    times
        The distinct ends of follow-up, ascending.
    jumps
        The baseline hazard at each of `times` but the last, where it is infinite.
    end
        Per patient, a position in `times`.
    risk
        Per patient, the relative hazard.
    """

    times: Floats
    jumps: Floats
    end: Ints
    risk: Floats

    @classmethod
    def fit(cls, patients: CurrentStatus) -> "FollowUpModel":
        follow_up = patients.follow_up
        new_time = np.diff(follow_up) > 0
        if new_time.sum() > _MAX_TIMES:  # Tying times this close moves an estimate by under 1e-4.
            steps = (follow_up[-1] - follow_up) * (_STEPS_PER_SPREAD / patients.spread)
            new_time = np.diff(np.ceil(steps)) < 0
        end = np.concatenate([[0], np.cumsum(new_time)])
        covariates = standardised(patients.baseline)
        solution = maximise(covariates, RiskSets(outcome(end, end < end[-1])))
        return cls(
            times=follow_up[np.append(new_time, True)],
            jumps=np.exp(solution.likelihood.log_hazard),
            end=end,
            risk=np.exp(covariates @ solution.coef),
        )

    @property
    def hazard_before(self) -> Floats:
        """The cumulative baseline hazard just before each of `times`."""
        return np.concatenate([[0], np.cumsum(self.jumps)])

    def stabilised_weights(self) -> Floats:
        """The average patient's chance of ending at each patient's time, over their own."""
        middles = (np.arange(_TYPICAL_PATIENTS) + 0.5) / _TYPICAL_PATIENTS
        typical, counts = np.unique(np.quantile(np.sort(self.risk), middles), return_counts=True)
        hazard = self.hazard_before
        remaining = np.zeros(len(hazard))
        for risk, count in zip(typical, counts, strict=True):
            remaining += count * np.exp(-risk * hazard)
        average = -np.diff(remaining, append=0) / _TYPICAL_PATIENTS
        return average.clip(_LEAST_CHANCE)[self.end] / self._own_chance()

    def inverse_densities(self, bandwidth: float) -> Floats:
        """One over the smoothed density of each patient's follow-up, up to a constant."""
        smoothed = kernel_sums(self.times[:-1], self.jumps, bandwidth)
        share_of_nearby_hazard = np.append(self.jumps / smoothed, 1.0)
        return share_of_nearby_hazard[self.end] / self._own_chance(as_density=True)

    def _own_chance(self, as_density: bool = False) -> Floats:
        """With `as_density`, a time that no one shares has the limit for a continuous hazard."""
        jump = self.risk * np.append(self.jumps, np.inf)[self.end]
        stops = -np.expm1(-jump)
        if as_density:
            alone = (np.bincount(self.end)[self.end] == 1) & (jump < np.inf)
            stops[alone] = jump[alone] * (1 - stops[alone])
        return (np.exp(-self.risk * self.hazard_before[self.end]) * stops).clip(_LEAST_CHANCE)

"""One cause's outcome on a bounded time grid."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Floats
from riskset.core.risksets import RiskSets

MAX_STEPS = 32
MAX_PERIODS = 6
_EVENTS_PER_PERIOD = 150


@dataclass(frozen=True)
class Grid:
    """Splits compare hazards within steps. Leaves keep counts within a few longer periods.

    A step spans an equal share of the distinct event times, so with at most `MAX_STEPS` of
    those, each is a step and nothing is approximate.

    Attributes
    ----------
    follow_up
        Rows x (entry, exit, event). 2.5 is halfway through the event times of step 2; the event
        is 0, or 1 more than the step in which it falls.
    cuts
        The last event time of each period but the final one.
    period
        Per row, the period of its event, or -1.
    expected
        Rows x periods: the events expected of an average patient followed for as long.
    """

    follow_up: NDArray[np.float32]
    n_steps: int
    cuts: Floats
    period: NDArray[np.int8]
    expected: NDArray[np.float32]

    @classmethod
    def lay(cls, sets: RiskSets) -> "Grid":
        n_times, n_steps = len(sets.times), min(len(sets.times), MAX_STEPS)
        bounds = np.arange(n_steps + 1) * n_times // n_steps
        position = np.interp(np.arange(n_times + 1), bounds, np.arange(n_steps + 1))
        event_step = np.searchsorted(bounds, sets.stop) * sets.is_event
        follow_up = np.column_stack([position[sets.first], position[sets.stop], event_step])

        so_far = sets.event_counts.cumsum()
        n_periods = int(np.clip(so_far[-1] // _EVENTS_PER_PERIOD, 1, MAX_PERIODS))
        ends = np.unique(
            np.searchsorted(so_far, so_far[-1] * np.arange(1, n_periods + 1) / n_periods)
        )
        hazard = np.append(0, (sets.event_weights / sets.totals(sets.weights)[0]).cumsum())
        expected = np.empty((len(follow_up), len(ends)), np.float32)
        for p, limits in enumerate(pairwise([0, *ends + 1])):
            expected[:, p] = hazard[sets.stop.clip(*limits)] - hazard[sets.first.clip(*limits)]
        period = np.where(sets.is_event, np.searchsorted(ends, sets.stop - 1), -1).astype(np.int8)
        return cls(follow_up.astype(np.float32), n_steps, sets.times[ends[:-1]], period, expected)

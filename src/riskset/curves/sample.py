"""One group's rows, and what is estimated from them."""

from functools import cached_property

import numpy as np

from riskset.core.arrays import Floats
from riskset.core.outcome import Outcome, entry_of
from riskset.curves.steps import EVENT, JackknifeNoise, Noise, Steps, Timeline, ratio


class Sample:
    """Rows of positive weight, counted at each distinct time. `weights` are None if all are 1."""

    def __init__(
        self, y: Outcome, cause: int | None, weights: Floats | None, noise: type[Noise]
    ) -> None:
        self.timeline = Timeline(y, cause)
        self.times = self.timeline.times
        self.steps: Steps = self.timeline.count(weights)
        self.size = len(y)
        self.n_events = int((self.timeline.kind == EVENT).sum())
        self._entry, self._weights, self._noise = entry_of(y), weights, noise

    @cached_property
    def noise(self) -> Noise:
        if self._noise is JackknifeNoise:
            return JackknifeNoise(self.steps, self.timeline, self._weights)
        return self._noise(self.steps)

    @property
    def on_survival(self) -> Floats:
        """The sensitivity of minus log survival: the same for every cause."""
        return np.tile(ratio(1.0, self.steps.survivors), (2, 1))

    def on_incidence(self, direct: Floats, later: Floats) -> Floats:
        """An event adds `direct`, and any exit forgoes its share of what would accrue `later`."""
        sensitivity = -later * self.on_survival
        sensitivity[0] += direct
        return sensitivity

    def at_risk(self, times: Floats) -> Floats:
        """The weight of the rows with entry < t <= time."""
        if self._entry is None:
            return np.append(self.steps.at_risk, 0)[np.searchsorted(self.times, times)]
        weights = np.ones(self.size) if self._weights is None else self._weights
        # The origin is shown with those who start there, as it is without entry times.
        times = np.maximum(times, np.nextafter(0, 1))
        entered, entered_weight = _before(self._entry, weights, times)
        left, left_weight = _before(self.times[self.timeline.last], weights, times)
        return np.where(entered > left, entered_weight - left_weight, 0)


def _before(values: Floats, weights: Floats, times: Floats) -> tuple[Floats, Floats]:
    """The number and the weight of the values below each time."""
    order = np.argsort(values)
    count = np.searchsorted(values[order], times)
    return count.astype(np.float64), np.append(0, np.cumsum(weights[order]))[count]

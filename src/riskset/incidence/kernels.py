"""Normal kernels over follow-up that is in ascending order."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from riskset.core.arrays import Floats, Ints

REACH = 5.5
"""Beyond this many bandwidths a kernel is under 1e-6 of its peak, and counts as 0."""

_NODES_PER_BANDWIDTH = 64


@dataclass(frozen=True)
class Estimate:
    """What every method returns, at times in ascending order.

    Attributes
    ----------
    effective_labels
        The number of equally weighted charts that would be as informative at each time.
    largest_weight
        The share of the weight that the most influential chart has at each time.
    bias
        The likely smoothing bias, which the interval allows for.
    """

    estimate: Floats
    se: Floats
    effective_labels: Floats
    largest_weight: Floats
    bias: Floats | float = 0.0

    @classmethod
    def from_shares(
        cls, estimate: Floats, variance: Floats, shares: Floats, bias: Floats | float = 0.0
    ) -> "Estimate":
        """`shares` is times x charts, each row summing to 1."""
        return cls(estimate, np.sqrt(variance), 1 / (shares**2).sum(1), shares.max(1), bias)


def bell(distance: Floats) -> Floats:
    """The normal density at distances in bandwidths, scaled to 1 at its peak."""
    return np.exp(-0.5 * distance * distance)


def near(ascending: Floats, time: float, reach: float) -> slice:
    """The values within `reach` of `time`."""
    return slice(*ascending.searchsorted((time - reach, time + reach)))


def count_near(ascending: Floats, times: Floats, reach: float) -> Ints:
    """How many values are within `reach` of each time."""
    return ascending.searchsorted(times + reach) - ascending.searchsorted(times - reach)


def kernel_shares(follow_up: Floats, weights: Floats, times: Floats, bandwidth: float) -> Floats:
    """Times x patients: weight x kernel, scaled to sum to 1 at each time."""
    square = ((follow_up - times[:, None]) / bandwidth) ** 2
    shares = weights * np.exp(-0.5 * (square - square.min(axis=1, keepdims=True)))
    return shares / shares.sum(axis=1, keepdims=True)


def linear_bins(ascending: Floats, bandwidth: float) -> tuple[Floats, sparse.csc_array]:
    """Equally spaced nodes, and the nodes x values matrix that splits each between the two nearest.

    A kernel sum over the nodes differs from that over the values by about 1e-5 of its size.
    """
    spacing = bandwidth / _NODES_PER_BANDWIDTH
    position = (ascending - ascending[0]) / spacing
    below = position.astype(np.int32)
    share = position - below
    nodes = ascending[0] + spacing * np.arange(below[-1] + 2)
    parts = (
        np.column_stack([1 - share, share]).ravel(),
        np.column_stack([below, below + 1]).ravel(),
        np.arange(0, 2 * len(ascending) + 1, 2, dtype=np.int32),
    )
    return nodes, sparse.csc_array(parts, shape=(len(nodes), len(ascending)))


def kernel_sums(ascending: Floats, masses: Floats, bandwidth: float) -> Floats:
    """At each value, the sum of all masses weighted by `bell`."""
    bins = linear_bins(ascending, bandwidth)[1]
    half = round(REACH * _NODES_PER_BANDWIDTH)
    curve = bell(np.arange(-half, half + 1) / _NODES_PER_BANDWIDTH)
    return bins.T @ np.convolve(bins @ masses, curve)[half:-half]

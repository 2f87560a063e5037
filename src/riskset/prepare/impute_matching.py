"""Predictive mean matching: fill a gap with the value of a donor whose prediction is close.

Predictors are the rows of one array, `state`, whose first row is the intercept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel
from riskset.core.risksets import count_up_to

Chance: TypeAlias = Callable[[Ints], Floats]
"""A fresh uniform number for each of the given rows."""

NEIGHBOURS = 5
MAX_LEVELS = 100

_POOL_SIZE = 12  # A summary's pools each stand for at least this many donors.
_RUN = 10  # Donors that share each value of a summary.
_MAX_POOLS = 128
_MAX_QUANTILES = 32
_JITTER = 1e-9  # Breaks ties between predictions, which are in standard deviations.
_RIDGE = 1.0  # One patient's worth, which makes collinear predictors harmless.


@dataclass(frozen=True)
class Matcher:
    """A regression, and pools of values to draw from according to its prediction.

    Attributes
    ----------
    edges, pools
        A prediction between `edges[k - 1]` and `edges[k]` draws from the row `pools[k]`.
    """

    predictors: Ints
    coef: Floats
    edges: Floats
    pools: Floats

    def __post_init__(self) -> None:
        if self.predictors.shape != self.coef.shape or len(self.pools) != len(self.edges) + 1:
            raise ValueError("A matcher needs a coefficient per predictor and a pool per interval.")

    def draw(self, state: Floats, rows: Ints, chance: Chance) -> Floats:
        """A value for each of `rows`."""
        prediction = _predict(state, self.predictors, self.coef, rows) + _JITTER * chance(rows)
        member = (chance(rows) * self.pools.shape[1]).astype(np.intp)
        return self.pools[count_up_to(self.edges, prediction), member]


@dataclass(frozen=True)
class Donors:
    """A regression's training rows, in order of prediction. Never kept in a fitted model."""

    predictors: Ints
    coef: Floats
    predictions: Floats
    values: Floats

    @classmethod
    def learn(
        cls,
        state: Floats,
        predictors: Ints,
        rows: Ints,
        counts: Ints,
        target: Floats,
        values: Floats,
        rng: np.random.Generator,
    ) -> "Donors":
        """Regress `target` on `rows`, each taken `counts` times and offering one of `values`."""
        root = np.sqrt(counts)
        block = _gather(state, predictors, rows, root)
        ridge = _RIDGE * np.diag(predictors > 0)
        coef = np.linalg.solve(block @ block.T + ridge, block @ (target * root)).astype(np.float64)
        predictions = np.repeat(coef @ block / root, counts)
        predictions += _JITTER * rng.random(len(predictions))
        order = np.argsort(predictions)
        return cls(predictors, coef, predictions[order], np.repeat(values, counts)[order])

    def nearest(self) -> Matcher:
        """Draws from the few donors whose predictions are nearest."""
        size = min(NEIGHBOURS, len(self.values))
        # The window moves on where its first donor is as far away as the one after its last.
        edges = (self.predictions[:-size] + self.predictions[size:]) / 2
        return Matcher(self.predictors, self.coef, edges, sliding_window_view(self.values, size))

    def summary(self) -> Matcher:
        """Draws from quantiles of the values within bands of prediction: no donor's own pair."""
        n_pools = int(np.clip(len(self.values) // _POOL_SIZE, 1, _MAX_POOLS))
        starts = np.arange(n_pools) * len(self.values) // n_pools
        width = len(self.values) // n_pools
        bands = np.sort(_coarsened(self.values)[starts[:, None] + np.arange(width)])
        # The quantiles are staggered from band to band, so that together they reach the tails.
        size, offsets = min(_MAX_QUANTILES, width), (0.5 + np.arange(n_pools) * 0.618034) % 1
        ranks = ((np.arange(size) + offsets[:, None]) * width / size).astype(np.intp)
        edges = (self.predictions[starts[1:] - 1] + self.predictions[starts[1:]]) / 2
        return Matcher(self.predictors, self.coef, edges, np.take_along_axis(bands, ranks, axis=1))


def _coarsened(values: Floats) -> Floats:
    """A rare value becomes the middle of a run of its neighbours, so it marks no one donor."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    run = len(values) / max(len(values) // _RUN, 1)
    middles = ((counts.cumsum() - counts) // run + 0.5) * run
    return np.where(counts[which] < _RUN, np.sort(values)[middles.astype(np.intp)][which], values)


def draw_level(matchers: Sequence[Matcher], state: Floats, rows: Ints, chance: Chance) -> Floats:
    """Each matcher in turn gives a row its level, or -1 to pass it on to the next."""
    levels = np.full(len(rows), -1.0)
    for matcher in matchers:
        undecided = np.flatnonzero(levels < 0)
        levels[undecided] = matcher.draw(state, rows[undecided], chance)
    return levels


class RowChance:
    """Random numbers that depend on a row's own values, not on its position or its batch."""

    def __init__(self, columns: Sequence[Floats], seed: int) -> None:
        self._keys: Ints = np.full(len(columns[0]), seed, np.uint64)
        for column in columns:
            bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
            self._keys = _scramble(self._keys ^ bits)

    def stream(self, *place: int) -> Chance:
        """The numbers for one place in the procedure, such as a chain, sweep and column."""
        offsets = np.random.default_rng(place)

        def chance(rows: Ints) -> Floats:
            offset = offsets.integers(2**64, dtype=np.uint64)
            return (_scramble(self._keys[rows] + offset) >> np.uint64(11)) / 2.0**53

        return chance


def _scramble(bits: Ints) -> Ints:
    """The mixing step of the SplitMix64 generator."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _predict(state: Floats, predictors: Ints, coef: Floats, rows: Ints) -> Floats:
    """Summed term by term, so a row gives the same bits alone as in any batch."""
    if predictors.min() < 0 or predictors.max() >= len(state):
        raise ValueError("A matcher refers to a predictor that the table does not have.")
    return _combine(state, predictors, coef, rows.astype(np.uint32))


@kernel
def _combine(state: Floats, predictors: Ints, coef: Floats, rows: Ints) -> Floats:
    total = np.zeros(len(rows))
    for j in range(len(predictors)):
        column, weight = state[predictors[j]], coef[j]
        for i in range(len(rows)):
            total[i] += weight * column[rows[i]]
    return total


@kernel
def _gather(state: Floats, predictors: Ints, rows: Ints, scale: Floats) -> Floats:
    block = np.empty((len(predictors), len(rows)))
    for j in range(len(predictors)):
        column = state[predictors[j]]
        for i in range(len(rows)):
            block[j, i] = column[np.uint64(rows[i])] * scale[i]
    return block

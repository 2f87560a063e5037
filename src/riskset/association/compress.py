"""Many rows as a few weighted cells, so that trying another accuracy never touches the rows.

A row enters the likelihood only through its kind (flagged or not) and its linear predictor, and
does so smoothly. Each is therefore shared among the six nearest knots of a lattice, with the
weights of polynomial interpolation. Sums over the knots then stand for sums over the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import kernel

_FEW_ROWS = 100
_FINE, _COARSE = 1 / 16, 1 / 5
_EDGE = 45.0  # Beyond this log-odds, a row's log likelihood is a straight line.
_SPARE = 3  # Knots needed on each side of a row.
_PROBE_ROWS = 2_000
_BLOCK_ROWS = 8_192


@dataclass(frozen=True)
class Cells:
    """Stand-ins for the rows at one set of coefficients.

    Attributes
    ----------
    eta, kinds
        Each cell's linear predictor and kind. Kinds ascend.
    weights
        For summing a log likelihood, which keeps its slope past the last knot.
    sums
        Cells x columns: the weighted sum of the rows, for what is level past the last knot.
    outer
        Given a value per cell, the sum over rows of that value times x x'.
    """

    eta: Floats
    kinds: Ints
    weights: Floats
    sums: Floats
    outer: Callable[[Floats], Floats]


@dataclass(frozen=True)
class Rows:
    """The design, transposed and with 1s first, and each row's kind and multiplicity.

    Without `derivatives`, their cells serve only for the value of a likelihood, and come cheaper.
    """

    columns: Floats
    kinds: Ints
    counts: Floats
    derivatives: bool = True

    @classmethod
    def merged(cls, columns: Floats, kinds: Ints, counts: Floats) -> "Rows":
        """Merge identical rows, unless a probe shows that there are next to none."""
        kinds = kinds.astype(np.int64)
        probe = slice(None, None, max(len(kinds) // _PROBE_ROWS, 1))
        if len(kinds) > _FEW_ROWS and count_patterns(columns[:, probe]) == len(kinds[probe]):
            return cls(np.ascontiguousarray(columns), kinds, counts)
        frame = pl.DataFrame([kinds, *columns], orient="col")
        earliest = frame.with_row_index().select(pl.col("index").first().over(frame.columns))
        # An ordered sum, so that fractional counts give the same bits on any number of threads.
        totals = np.bincount(earliest.to_series().to_numpy(), counts)
        first = np.flatnonzero(totals)
        first = first[np.argsort(kinds[first], kind="stable")]
        return cls(columns.take(first, axis=1), kinds[first], totals[first].astype(np.float64))

    @cached_property
    def _total(self) -> float:
        return max(float(self.counts.sum()), 1.0)

    def cells(self, coefs: Floats, fine: bool) -> Cells:
        """The cells for `coefs @ columns`. `fine` ones are affordable at a known accuracy."""
        eta = np.asarray_chkfinite(coefs) @ self.columns
        if len(eta) <= _FEW_ROWS:
            weighted = self.columns * self.counts
            return Cells(
                eta, self.kinds, self.counts, weighted.T, lambda v: (weighted * v) @ self.columns.T
            )
        spacing = _FINE if fine else _spacing(eta, self._total)
        reach = int(np.ceil(_EDGE / spacing))
        width = 2 * (reach + _SPARE) + 1
        eta /= spacing
        summed = self.columns if self.derivatives else self.columns[:1]
        sums = np.zeros(((self.kinds.max() + 1) * width, len(summed)))
        lean = _spread(eta, self.kinds, self.counts, reach, summed, sums)
        used = np.flatnonzero(np.abs(sums) @ np.ones(len(summed)) + np.abs(lean))
        kinds, knots = np.divmod(used, width)
        outer = partial(self._outer, eta, reach, used, len(sums))
        weights = sums[used, 0] + lean[used]
        return Cells((knots - reach - _SPARE) * spacing, kinds, weights, sums[used], outer)

    def _outer(self, places: Floats, reach: int, used: Ints, size: int, values: Floats) -> Floats:
        at_knots = np.zeros(size)
        at_knots[used] = values
        at_rows = _gather(places, self.kinds, self.counts, reach, at_knots)
        total = np.zeros((len(self.columns),) * 2)
        for start in range(0, len(at_rows), _BLOCK_ROWS):
            block = self.columns[:, start : start + _BLOCK_ROWS]
            total += (block * at_rows[start : start + _BLOCK_ROWS]) @ block.T
        return total


def count_patterns(columns: Floats) -> int:
    """How many different rows there are."""
    return pl.DataFrame(list(columns), orient="col").n_unique()


def _spacing(eta: Floats, patients: float) -> float:
    """As wide as accuracy allows, since every knot meets a thousand nodes.

    The error grows as patients x spacing⁶. It also matters more where effects are weak, because
    slight bends in the curve are then all that the data say about accuracy.
    """
    spread = eta[:: max(len(eta) // _PROBE_ROWS, 1)].std()
    return max(min(_COARSE, _COARSE * (75_000 / patients) ** (1 / 6), spread / 3), _FINE / 2)


@kernel
def _stencil(place: float, kind: int, reach: int) -> tuple[int, tuple[float, ...]]:
    """The first of a row's six cells, and its Lagrange weight on each."""
    inside = min(max(place, -reach), reach)
    knot = int(inside + reach)
    t = inside + reach - knot
    left, middle, right = (t + 2) * (t + 1), t * (t - 1), (t - 2) * (t - 3)
    return kind * (2 * (reach + _SPARE) + 1) + knot + 1, (
        (t + 1) * middle * right * (-1 / 120),
        (t + 2) * middle * right * (1 / 24),
        left * (t - 1) * right * (-1 / 12),
        left * t * right * (1 / 12),
        left * middle * (t - 3) * (-1 / 24),
        left * middle * (t - 2) * (1 / 120),
    )


@kernel
def _spread(
    places: Floats, kinds: Ints, counts: Floats, reach: int, columns: Floats, sums: Floats
) -> Floats:
    """Fill in `sums`. Returns the extra weights that continue a line out to the farthest rows."""
    lean = np.zeros(len(sums))
    for i in range(len(places)):
        first, weights = _stencil(places[i], kinds[i], reach)
        if abs(places[i]) > reach:
            beyond = counts[i] * (places[i] - np.copysign(reach, places[i]))
            lean[first + 2] -= beyond
            lean[first + 3] += beyond
        near = sums[first : first + 6]
        for j in range(len(columns)):
            x = counts[i] * columns[j, i]
            for k in range(6):
                near[k, j] += weights[k] * x
    return lean


@kernel
def _gather(places: Floats, kinds: Ints, counts: Floats, reach: int, at_knots: Floats) -> Floats:
    at_rows = np.empty(len(places))
    for i in range(len(places)):
        first, weights = _stencil(places[i], kinds[i], reach)
        near, total = at_knots[first : first + 6], 0.0
        for k in range(6):
            total += weights[k] * near[k]
        at_rows[i] = counts[i] * total
    return at_rows

"""The design matrix, with each column kept in the form that is quickest to multiply."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.jit import kernel, vector_kernel
from riskset.prepare.design import Design
from riskset.prepare.table import Table

Singles: TypeAlias = NDArray[np.float32]

_DENSE_SHARE = 0.3
_CHUNK_ROWS = 2_048
_CONSTANT = 1e-10  # A variance below this share of the mean square is rounding.


class Runs(NamedTuple):
    """Column j owns a run of `rows` and a run of `values`.

    A flag (0/1) needs no values, and a dense column no rows.
    """

    row_starts: Ints
    rows: Ints  # Unsigned, which spares the kernels a test for negative indices.
    value_starts: Ints
    values: Floats


class Columns:
    """A design matrix, less `shifts`.

    Dense columns are shifted to lie around 0, which keeps sums of squares accurate and changes
    no partial likelihood.
    """

    def __init__(self, table: Table, design: Design) -> None:
        self.n_rows, self.shifts = len(table), np.zeros(len(design.terms))
        every_row = np.arange(self.n_rows, dtype=np.uint32)
        sizes = np.zeros((len(design.terms) + 1, 2), np.int64)
        parts: list[tuple[Ints, Floats]] = [(every_row[:0], np.empty(0))]
        for run, where, block in design.blocks(table):
            parts.append(_pack(block, every_row[where], self.n_rows, sizes[1:][run]))
        rows, values = map(np.concatenate, zip(*parts, strict=True))
        self.runs = Runs(sizes[:, 0].cumsum(), rows, sizes[:, 1].cumsum(), values)
        self.is_flag: Bools = sizes[1:, 1] == 0
        self.n_entries = int(sizes.max(axis=1).sum())

        dense = np.flatnonzero(sizes[1:, 0] < sizes[1:, 1])
        starts = self.runs.value_starts[dense]
        samples = np.sort(values[starts[:, None] + every_row[:: self.n_rows // 100 + 1]])
        self.shifts[dense] = samples[:, samples.shape[1] // 2]
        for start, shift in zip(starts.tolist(), self.shifts[dense], strict=True):
            values[start : start + self.n_rows] -= shift

    def product(self, which: Ints, coefs: Floats) -> Floats:
        """The columns `which` times their `coefs`."""
        return product(self.runs, which, coefs, self.n_rows)

    def dots(self, which: Ints, vector: Floats) -> Floats:
        """The inner product of each of the columns `which` with `vector`."""
        return dots(self.runs, which, vector, False)

    def chunks(self, which: Ints, means: Floats, scale: Floats) -> Iterator[tuple[slice, Singles]]:
        """Runs of rows, with the columns `which` centred and scaled as the rows of an array."""
        cursors = self.runs.row_starts[which]
        for start in range(0, self.n_rows, _CHUNK_ROWS):
            block = np.empty((len(which), min(_CHUNK_ROWS, self.n_rows - start)), np.float32)
            _fill(self.runs, which, means, scale, start, cursors, block)
            yield slice(start, start + _CHUNK_ROWS), block

    def means(self, weights: Floats) -> Floats:
        """Weighted means, of the columns as they came."""
        return self.dots(np.arange(len(self.shifts)), weights / weights.sum()) + self.shifts

    def deviations(self, weights: Floats) -> Floats:
        """Weighted standard deviations, dividing by the total weight; 0 for a constant column."""
        shares, valued = weights / weights.sum(), np.flatnonzero(~self.is_flag)
        mean = self.dots(np.arange(len(self.shifts)), shares)
        mean_square = mean.copy()
        mean_square[valued] = dots(self.runs, valued, shares, True)
        variance = mean_square - mean**2
        return np.sqrt(np.where(variance > _CONSTANT * mean_square, variance, 0.0))


@kernel
def _pack(block: Floats, where: Ints, n_rows: int, sizes: Ints) -> tuple[Ints, Floats]:
    """The runs of a block's columns, in the rows `where`. `sizes` gets the two lengths of each."""
    n_indices = n_values = 0
    for j in range(len(block)):
        count = ones = 0
        for i in range(len(where)):
            count += block[j, i] != 0
            ones += block[j, i] == 1
        if ones < count and count >= _DENSE_SHARE * n_rows:
            sizes[j, 1] = n_rows
        else:
            sizes[j, 0], sizes[j, 1] = count, count * (ones < count)
        n_indices, n_values = n_indices + sizes[j, 0], n_values + sizes[j, 1]
    rows, values = np.empty(n_indices, np.uint32), np.empty(n_values)
    r = v = 0
    for j in range(len(block)):
        if sizes[j, 0]:
            is_flag = sizes[j, 1] == 0
            for i in range(len(where)):
                if block[j, i] != 0:
                    rows[r], r = where[i], r + 1
                    if not is_flag:
                        values[v], v = block[j, i], v + 1
        elif sizes[j, 1]:
            for i in range(n_rows):
                values[v + i] = 0
            for i in range(len(where)):
                values[v + where[i]] = block[j, i]
            v += n_rows
    return rows, values


@vector_kernel
def product(runs: Runs, which: Ints, coefs: Floats, n_rows: int) -> Floats:
    row_starts, rows, value_starts, values = runs
    total = np.zeros(n_rows)
    for c in range(len(which)):
        j, coef = which[c], coefs[c]
        if coef == 0:
            continue
        where = rows[row_starts[j] : row_starts[j + 1]]
        x = values[value_starts[j] : value_starts[j + 1]]
        if len(x) == 0:
            for k in range(len(where)):
                total[where[k]] += coef
        elif len(where) == 0:
            for k in range(len(x)):
                total[k] += coef * x[k]
        else:
            for k in range(len(x)):
                total[where[k]] += coef * x[k]
    return total


@vector_kernel
def dots(runs: Runs, which: Ints, vector: Floats, squared: bool | np.bool_) -> Floats:
    row_starts, rows, value_starts, values = runs
    totals = np.empty(len(which))
    for c in range(len(which)):
        j = which[c]
        where = rows[row_starts[j] : row_starts[j + 1]]
        x = values[value_starts[j] : value_starts[j + 1]]
        total = 0.0
        if len(x) == 0:
            for k in range(len(where)):
                total += vector[where[k]]
        elif len(where) == 0:
            for k in range(len(x)):
                total += vector[k] * (x[k] * x[k] if squared else x[k])
        else:
            for k in range(len(x)):
                total += vector[where[k]] * (x[k] * x[k] if squared else x[k])
        totals[c] = total
    return totals


@vector_kernel
def _fill(
    runs: Runs,
    which: Ints,
    means: Floats,
    scale: Floats,
    start: int,
    cursors: Ints,
    block: Singles,
) -> None:
    row_starts, rows, value_starts, values = runs
    for c in range(len(which)):
        j, mean, factor, out = which[c], means[c], scale[c], block[c]
        x = values[value_starts[j] : value_starts[j + 1]]
        if row_starts[j] == row_starts[j + 1] and len(x):
            x = x[start:]
            for i in range(len(out)):
                out[i] = (x[i] - mean) * factor
            continue
        for i in range(len(out)):
            out[i] = -mean * factor
        k = cursors[c]
        while k < row_starts[j + 1] and rows[k] < start + len(out):
            out[rows[k] - start] = ((x[k - row_starts[j]] if len(x) else 1.0) - mean) * factor
            k += 1
        cursors[c] = k

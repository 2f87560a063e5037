"""The design matrix, with each column kept in the form that is quickest to multiply."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.jit import vector_kernel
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
        no_rows, no_values = np.empty(0, np.uint32), np.empty(0)
        runs: list[tuple[Ints, Floats]] = [(no_rows, no_values)]
        for j, (where, values) in enumerate(_nonzeros(table, design)):
            if not np.count_nonzero(values != 1):
                runs.append((where.astype(np.uint32), no_values))
            elif len(where) < _DENSE_SHARE * self.n_rows:
                runs.append((where.astype(np.uint32), values))
            else:
                column = np.zeros(self.n_rows)
                column[where] = values
                sample = np.sort(column[:: self.n_rows // 100 + 1])
                self.shifts[j] = sample[len(sample) // 2]
                runs.append((no_rows, column - self.shifts[j]))
        rows, numbers = zip(*runs, strict=True)
        n_indices, n_values = np.array([(len(r), len(v)) for r, v in runs]).T
        self.runs = Runs(
            n_indices.cumsum(), np.concatenate(rows), n_values.cumsum(), np.concatenate(numbers)
        )
        self.is_flag: Bools = n_values[1:] == 0
        self.n_entries = int(np.maximum(n_indices, n_values).sum())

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


def _nonzeros(table: Table, design: Design) -> Iterator[tuple[Ints, Floats]]:
    """The design, a column at a time. A complete number is never made dense on the way."""
    for j, group in groupby(design.terms, lambda term: term.variable):
        terms = tuple(group)
        if [term.kind for term in terms] == ["value"]:
            yield table.nonzeros(j)
            continue
        for column in replace(design, terms=terms).columns(table):
            where = np.flatnonzero(column != 0)
            yield where, column[where]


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

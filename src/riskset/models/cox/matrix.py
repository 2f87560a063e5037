"""A design matrix that keeps its flags as lists of rows.

Most columns of a health record are flags that are mostly 0, and a product over the rows that
have one is several times cheaper than a dense one.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy import sparse

from riskset.core.arrays import Floats, Ints
from riskset.core.jit import vector_kernel
from riskset.core.risksets import RiskSets

_BLOCK_ROWS = 4096  # Few enough that a scaled block is still in cache when BLAS reads it.


class Matrix:
    """Rows x terms, with `matrix @ coef` and `values @ matrix` as for an array.

    Attributes
    ----------
    means
        Each column's weighted mean, as given.
    offsets
        What was taken from each column: its mean, for accuracy, unless it is kept as a flag.
    """

    __array_ufunc__ = None  # Makes NumPy leave `values @ matrix` to this class.

    def __init__(self, columns: Iterable[Floats], width: int, weights: Floats) -> None:
        self.shape = len(weights), width
        self.means, self._is_flag = np.empty(width), np.zeros(width, bool)
        numbers = np.empty(self.shape[::-1])  # Rows that are never written take no memory.
        raised: list[Ints] = []
        shares = weights / weights.sum()
        for j, column in enumerate(columns):
            is_one = column == 1
            count = np.count_nonzero(is_one)
            self.means[j] = shares @ column
            if 2 * count <= len(column) and count == np.count_nonzero(column != 0):
                self._is_flag[j] = True
                raised.append(np.flatnonzero(is_one))
            else:
                np.subtract(column, self.means[j], out=numbers[j - len(raised)])
        self.offsets = np.where(self._is_flag, 0, self.means)
        self._numbers = numbers[: width - len(raised)]
        rows = np.concatenate([np.empty(0, np.int32), *raised], dtype=np.int32)
        starts = np.cumsum([0, *map(len, raised)], dtype=np.int32)
        self._flags = sparse.csc_array(
            (np.ones(len(rows)), rows, starts), (len(weights), len(raised))
        )
        self._raised, self._flags_by_row = raised, self._flags.tocsr()
        self._flags_turned = self._flags.T

    def __matmul__(self, coef: Floats) -> Floats:
        return coef[~self._is_flag] @ self._numbers + self._flags @ coef[self._is_flag]

    def __rmatmul__(self, values: Floats) -> Floats:
        product = np.empty(self.shape[1])
        product[~self._is_flag] = self._numbers @ values
        product[self._is_flag] = self._flags_turned @ values
        return product

    def columns(self) -> Iterator[Floats]:
        """Each column in turn, less its offset."""
        numbers, raised = iter(self._numbers), iter(self._raised)
        for is_flag in self._is_flag:
            if is_flag:
                yield np.bincount(next(raised), minlength=self.shape[0]).astype(np.float64)
            else:
                yield next(numbers)

    def totals(self, sets: RiskSets, risk: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each column in turn, `sets.totals` of it times `risk`."""
        numbers, raised = iter(self._numbers), iter(self._raised)
        for is_flag in self._is_flag:
            if is_flag:
                yield sets.totals_within(risk, next(raised))
            else:
                yield sets.totals(risk * next(numbers))

    def gram(self, weights: Floats) -> Floats:
        """The sum over rows of `weights` times x x'. No weight may be negative."""
        n_numbers, root = len(self._numbers), np.sqrt(weights)
        lower = np.zeros((self.shape[1],) * 2)  # With the numbers first, and then the flags.
        for start in range(0, len(root), _BLOCK_ROWS):
            run = slice(start, start + _BLOCK_ROWS)
            block = self._numbers[:, run] * root[run]
            lower[:n_numbers, :n_numbers] += block @ block.T
        by_row = self._flags_by_row
        _add_flag_products(lower, self._numbers, by_row.indptr, by_row.indices, weights)
        place = np.argsort(np.argsort(self._is_flag, kind="stable"))
        return (np.tril(lower) + np.tril(lower, -1).T)[np.ix_(place, place)]


@vector_kernel
def _add_flag_products(
    lower: Floats, numbers: Floats, starts: Ints, flags: Ints, weights: Floats
) -> None:
    """Add, to each raised flag's row of `lower`, the numbers and the flags up to itself."""
    n_numbers = len(numbers)
    weighted = np.empty(n_numbers)
    for i in range(len(weights)):
        for j in range(n_numbers):
            weighted[j] = weights[i] * numbers[j, i]
        for a in range(starts[i], starts[i + 1]):
            row = np.uint64(n_numbers + flags[a])
            for j in range(n_numbers):
                lower[row, j] += weighted[j]
            for b in range(np.uint64(starts[i]), np.uint64(a + 1)):
                lower[row, np.uint64(n_numbers + flags[b])] += weights[i]

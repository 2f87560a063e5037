"""A table as small bin numbers, so that any split is a set of bins and fits in 64 bits."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError
from riskset.core.jit import kernel
from riskset.core.options import Map
from riskset.prepare.design import check_cells
from riskset.prepare.table import Table

Binned: TypeAlias = NDArray[np.uint8]
"""Columns x rows."""

MISSING = 63
"""The bin of a missing value. The others run from 0."""
N_EDGES = MISSING - 1
MAX_CELLS = 2_000_000_000

# The shares of rows below each edge. Bins narrow towards the tails, where risk changes fastest.
_EVEN = np.arange(1, MISSING) / MISSING
_SHARES = 0.2 * _EVEN + 0.8 * np.sin(_EVEN * np.pi / 2) ** 2


@dataclass(frozen=True)
class Bins:
    """Where each variable is cut. A category with too many levels spreads over several columns.

    Attributes
    ----------
    variables
        Per column, the position of its variable in the table.
    edges
        Columns x `N_EDGES`, padded with infinity. A value's bin is the number of edges below it.
    """

    variables: Ints
    edges: Floats

    def __post_init__(self) -> None:
        if self.edges.shape != (len(self.variables), N_EDGES) or self.edges.dtype != np.float64:
            raise ValueError(f"Each binned column needs {N_EDGES} edges.")

    @classmethod
    def learn(cls, table: Table, counted: Bools, run: Map = map) -> "Bins":
        """Cut numbers at quantiles of the `counted` rows, and categories between all levels."""
        if not table.variables:
            raise InputError("X has no columns. Give at least one predictor.")
        widths = [max(-(-(len(each.levels) - 1) // N_EDGES), 1) for each in table.variables]
        check_cells(len(table), sum(widths), MAX_CELLS)

        def edges_of(j: int) -> Floats:
            variable = table.variables[j]
            if variable.kind == "number":
                cuts = _cuts(table.column(j)[counted])
            else:
                cuts = np.arange(0.5, 1 if variable.kind == "flag" else len(variable.levels) - 1)
            return np.append(cuts, np.full(widths[j] * N_EDGES - len(cuts), np.inf))

        edges = np.concatenate(list(run(edges_of, range(len(widths)))))
        return cls(np.repeat(np.arange(len(widths)), widths), edges.reshape(-1, N_EDGES))

    def __len__(self) -> int:
        return len(self.variables)

    def apply(self, table: Table, run: Map = map) -> Binned:
        """The bin of every value."""
        if not np.array_equal(self.variables[-1:], [len(table.variables) - 1]):
            raise ValueError("The bins are those of another table.")
        binned = np.empty((len(self), len(table)), np.uint8)

        def fill(span: range) -> None:
            own = slice(*self.variables.searchsorted([span.start, span.stop]))
            _search(table.block(span), self.edges[own], binned[own])

        list(run(fill, table.spans()))
        return binned


def _cuts(values: Floats) -> Floats:
    """Points between distinct values: all of them, or as many as there is room for."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    between = distinct[:-1] / 2 + distinct[1:] / 2
    if len(between) <= N_EDGES:
        return between
    # One very common value, such as 0, must not use up the edges.
    below = np.minimum(counts, max((counts.sum() - counts.max()) / MISSING, 1)).cumsum()
    return between[np.unique(np.searchsorted(below[:-2], _SHARES * below[-1]))]


@kernel
def _search(block: Floats, edges: Floats, bins: Binned) -> None:
    for k in range(len(bins)):
        values, own, out = block[k % len(block)], edges[k], bins[k]  # A category may fill several.
        if own[1] == np.inf:
            edge = own[0]
            for i in range(len(values)):
                out[i] = int(edge < values[i]) if values[i] == values[i] else MISSING
            continue
        for i in range(len(values)):
            value, low, width = values[i], 0, N_EDGES + 1
            while width > 1:
                half = width // 2
                low += half * (own[low + half - 1] < value)
                width -= half
            out[i] = low if value == value else MISSING

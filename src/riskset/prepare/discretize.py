"""Cutting numbers into quantile bins."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError, check_choice
from riskset.core.options import as_count
from riskset.prepare.design import check_cells
from riskset.prepare.table import UNKNOWN, Predictors, Table, Variable
from riskset.prepare.transformer import TableTransformer

MAX_BINS = 255
MISSING_BIN = "missing"


class Discretizer(TableTransformer):
    """Turn numbers into ordered categories: quantile bins, and a bin for missing values.

    The result is a complete Polars frame whose every level occurred in training, so any model
    fitted on the training rows can predict from it. The lowest bin comes first, which makes it
    the reference. Flags and categories stay as they are, but for a missing level if they had
    gaps. A column without gaps in training has no such bin: there, a new missing value goes to
    the median's bin or the commonest level.

    Parameters
    ----------
    n_bins
        The most bins per column, the missing one aside. Tied values give fewer.
    unknown
        What a category unseen in training is: an "error", or "missing".

    Attributes
    ----------
    edges_
        Per numeric column, the inclusive upper end of every bin but the last.
    levels_
        Per column that becomes a category, its levels.
    """

    def __init__(self, n_bins: int = 10, unknown: str = "error") -> None:
        self.n_bins = n_bins
        self.unknown = unknown

    def fit(self, X: Predictors, y: Any = None) -> "Discretizer":
        """Learn the bins. `y` is ignored."""
        as_count("n_bins", self.n_bins, least=2, most=MAX_BINS)
        check_choice("unknown", self.unknown, UNKNOWN)
        table = Table.learn(X)
        if not len(table):
            raise InputError("X has no rows to learn bins from.")
        check_cells(len(table), len(table.variables))
        self.schema_ = table.schema
        self.edges_: dict[str, Floats] = {}
        self.levels_: dict[str, tuple[str, ...]] = {}
        self.missing_bins_: dict[str, int] = {}
        for j, variable in enumerate(table.variables):
            self._learn_column(variable, table.column(j))
        return self

    def _transform(self, X: Predictors) -> pl.DataFrame:
        check_is_fitted(self)
        table = self.schema_.read(X, self.unknown)
        check_cells(len(table), len(table.variables))
        columns = {}
        for j, name in enumerate(self.schema_.names):
            values = table.column(j)
            bins = _bins(values, self.edges_[name]) if name in self.edges_ else values
            bins = np.where(np.isnan(values), self.missing_bins_[name], bins)
            if name in self.levels_:
                levels = self.levels_[name]
                columns[name] = pl.Series(levels, dtype=pl.Enum(levels)).gather(bins.astype(int))
            else:
                columns[name] = pl.Series((bins > 0.5).view(np.int8))
        return pl.DataFrame(columns)

    def _learn_column(self, variable: Variable, values: Floats) -> None:
        name, seen = variable.name, values[~np.isnan(values)]
        complete = len(seen) == len(values)
        if variable.kind == "category":
            levels = variable.levels
            usual = int(np.bincount(seen.astype(int), minlength=1).argmax())
        elif variable.kind == "flag" and complete:
            self.missing_bins_[name] = int(seen.mean() > 0.5)
            return
        else:
            seen.sort()
            edges = self.edges_[name] = _edges(seen, self.n_bins)
            levels = ("0", "1") if variable.kind == "flag" and len(edges) else _labels(edges)
            levels = levels if len(seen) else ()
            usual = int(_bins(seen[len(seen) // 2], edges)) if complete else 0
        if not complete and MISSING_BIN not in levels:
            levels = (*levels, MISSING_BIN)
        self.levels_[name] = levels
        self.missing_bins_[name] = usual if complete else levels.index(MISSING_BIN)


def _edges(ordered: Floats, n_bins: int) -> Floats:
    """Cuts at values that occur, below the largest, so that no bin is empty."""
    distinct = ordered[np.diff(ordered, append=np.inf) > 0]
    if len(distinct) <= n_bins:
        return distinct[:-1]
    cuts = ordered[(np.arange(1, n_bins) * len(ordered) - 1) // n_bins]
    return np.unique(np.minimum(cuts, distinct[-2]))


def _bins(values: Floats, edges: Floats) -> Ints:
    return np.searchsorted(edges, values, side="left")


def _labels(edges: Floats) -> tuple[str, ...]:
    """Name the bins, with as few digits as tell their ends apart."""
    if not len(edges):
        return ("any",)
    for digits in range(4, 18):
        ends = [
            np.format_float_positional(edge, digits, fractional=False, trim="-") for edge in edges
        ]
        if len(set(ends)) == len(ends):
            break
    return f"<= {ends[0]}", *(f"{a} to {b}" for a, b in pairwise(ends)), f"> {ends[-1]}"

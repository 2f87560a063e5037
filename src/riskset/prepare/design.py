"""The design matrix of a linear model: a column per number, level and missing-value flag."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal

import numpy as np
from scipy import sparse

from riskset.core.arrays import Floats, Ints
from riskset.core.errors import InputError, check_choice
from riskset.prepare.table import Table

MISSING = ("error", "indicator")
MAX_DENSE_CELLS = 1_000_000_000

_ALL = slice(None)


@dataclass(frozen=True)
class Term:
    """One column of the design.

    Attributes
    ----------
    variable
        The position of its source in the table.
    kind
        The variable's own value, a flag for one `level` of it, or a flag for being missing.
    fill
        What it holds where the variable is missing.
    """

    name: str
    variable: int
    kind: Literal["value", "level", "missing"]
    fill: float
    level: int = 0


@dataclass(frozen=True)
class Design:
    """How a table becomes a design matrix, as learned on training rows.

    With `missing="indicator"`, a missing number takes the training mean and raises a flag, and
    a missing category is a level of its own. A variable that was complete in training has no
    such flag; there a new missing value counts as the average patient.
    """

    terms: tuple[Term, ...]
    missing: str

    @classmethod
    def learn(cls, table: Table, missing: str = "error", *, reference: bool = True) -> "Design":
        """With `reference`, the first level of each category gets no column."""
        check_choice("missing", missing, MISSING)
        terms = [
            term
            for j in range(len(table.variables))
            for term in _terms(table, j, missing, reference)
        ]
        for k, name in enumerate(distinct_names(term.name for term in terms)):
            if name != terms[k].name:
                terms[k] = replace(terms[k], name=name)
        return cls(tuple(terms), missing)

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    def dense(self, table: Table) -> Floats:
        """The matrix, with each column contiguous."""
        check_cells(len(table), len(self.terms))
        matrix = np.zeros((len(table), len(self.terms)), order="F")
        for k, (where, values) in enumerate(self._entries(table)):
            matrix[where, k] = values
        return matrix

    def sparse(self, table: Table) -> sparse.csc_array:
        """The matrix, holding only what is not 0."""
        indices, data = [np.empty(0, np.int32)], [np.empty(0)]
        every_row = np.arange(len(table), dtype=np.int32)
        for where, values in self._entries(table):
            kept = np.flatnonzero(values != 0)
            indices.append(every_row[where][kept])
            data.append(values[kept])
        starts = np.cumsum([len(run) for run in indices])
        shape = len(table), len(self.terms)
        return sparse.csc_array((np.concatenate(data), np.concatenate(indices), starts), shape)

    def columns(self, table: Table) -> Iterator[Floats]:
        """The matrix, a column at a time."""
        for where, values in self._entries(table):
            if where is _ALL:
                yield values
            else:
                yield np.bincount(where, values, len(table)).astype(np.float64, copy=False)

    def product(self, table: Table, coefs: Floats) -> Floats:
        """The matrix times `coefs` (terms, or terms x k), without forming it.

        Summed term by term, so a row gives the same bits alone as in any batch.
        """
        total = np.zeros((*coefs.shape[1:], len(table)))
        for (where, values), coef in zip(self._entries(table), coefs[..., None], strict=True):
            if np.count_nonzero(coef):
                total[..., where] += coef * values
        return total.T

    def _entries(self, table: Table) -> Iterator[tuple[Any, Floats]]:
        """For each term, ascending rows outside which it is 0, and its values in them."""
        for j, terms in groupby(self.terms, lambda term: term.variable):
            variable = table.variables[j]
            where, values = _read(table, j)
            absent = np.isnan(values)
            any_absent = np.count_nonzero(absent) > 0
            if any_absent and self.missing == "error":
                table.refuse_gaps(j)
            if variable.kind == "category":
                *members, gaps = _rows_by_level(values, len(variable.levels))
            for term in terms:
                if term.kind == "missing":
                    yield where, absent.astype(np.float64)
                elif term.kind == "value":
                    yield where, np.where(absent, term.fill, values) if any_absent else values
                else:
                    own = members[term.level]
                    own = np.union1d(own, gaps) if any_absent and term.fill else own
                    yield own, np.where(absent[own], term.fill, 1.0)


def _terms(table: Table, j: int, missing: str, reference: bool) -> Iterator[Term]:
    variable, values = table.variables[j], _read(table, j)[1]
    absent = np.isnan(values)
    n_absent = int(np.count_nonzero(absent))
    if n_absent and missing == "error":
        table.refuse_gaps(j)
    seen = values[~absent] if n_absent else values
    n_seen = max(len(table) - n_absent, 1)
    if variable.kind == "category":
        shares = np.bincount(seen.astype(np.intp), minlength=len(variable.levels)) / n_seen
        for k in range(reference, len(variable.levels)):
            fill = 0.0 if n_absent else float(shares[k])
            yield Term(f"{variable.name}[{variable.levels[k]}]", j, "level", fill, k)
    else:
        yield Term(variable.name, j, "value", float(seen.sum() / n_seen))
    if n_absent:
        yield Term(f"{variable.name}[missing]", j, "missing", 1.0)


def _read(table: Table, j: int) -> tuple[Any, Floats]:
    """Column j as rows and their values, skipping the zeros that a sparse table does not store."""
    if table.is_sparse and table.variables[j].kind != "category":
        return table.nonzeros(j)
    return _ALL, table.column(j)


def _rows_by_level(positions: Floats, n_levels: int) -> list[Ints]:
    """The rows of each level, and last the rows with none."""
    codes = np.where(np.isnan(positions), n_levels, positions).astype(np.uint16)
    ends = np.bincount(codes, minlength=n_levels + 1).cumsum()
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def check_cells(n_rows: int, n_columns: int, limit: int = MAX_DENSE_CELLS) -> None:
    """Refuse a table that is too large to hold with its zeros."""
    if n_rows * n_columns > limit:
        raise InputError(
            f"X would take {n_rows:,} rows by {n_columns:,} columns; the limit here is "
            f"{limit:,} cells. Leave out the rarest variables, or use CoxNet."
        )


def distinct_names(names: Iterable[str]) -> list[str]:
    """A star marks a repeat, as when a category has both gaps and a level called "missing"."""
    seen: dict[str, None] = {}
    for name in names:
        while name in seen:
            name += "*"
        seen[name] = None
    return list(seen)

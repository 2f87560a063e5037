"""The design matrix of a linear model: a column per number, level and missing-value flag."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
from scipy import sparse

from riskset.core.arrays import Floats, Ints, rows
from riskset.core.errors import InputError, check_choice
from riskset.prepare.table import Table, Variable

MISSING = ("error", "indicator")
MAX_DENSE_CELLS = 1_000_000_000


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
        terms: list[Term] = []
        for j, variable in enumerate(table.variables):
            values = table.nonzeros(j)[1] if variable.kind == "flag" else table.column(j)
            absent = np.isnan(values)
            n_absent = int(np.count_nonzero(absent))
            if n_absent and missing == "error":
                raise _missing_error(variable, table.column(j))
            seen = values[~absent] if n_absent else values
            n_seen = max(len(table) - n_absent, 1)
            if variable.kind == "category":
                shares = np.bincount(seen.astype(np.intp), minlength=len(variable.levels)) / n_seen
                terms += [
                    Term(
                        f"{variable.name}[{name}]",
                        j,
                        "level",
                        0 if n_absent else float(shares[k]),
                        k,
                    )
                    for k, name in enumerate(variable.levels)
                    if k or not reference
                ]
            else:
                terms.append(Term(variable.name, j, "value", float(seen.sum() / n_seen)))
            if n_absent:
                terms.append(Term(f"{variable.name}[missing]", j, "missing", 1.0))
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
        matrix = np.empty((len(table), len(self.terms)), order="F")
        for k, column in enumerate(self.columns(table)):
            matrix[:, k] = column
        return matrix

    def sparse(self, table: Table) -> sparse.csc_array:
        """The matrix, holding only what is not 0."""
        indices: list[Ints] = [np.empty(0, np.int32)]
        data = [np.empty(0)]
        for j, terms in groupby(self.terms, lambda term: term.variable):
            variable = table.variables[j]
            where: Ints
            if variable.kind == "category":  # Its first level is 0, and may have a column.
                where, values = np.arange(len(table)), table.column(j)
            else:
                where, values = table.nonzeros(j)
            for column in self._expand(table, j, values, terms):
                kept = column != 0
                indices.append(where[kept].astype(np.int32))
                data.append(column[kept])
        starts = np.cumsum([len(run) for run in indices])
        shape = len(table), len(self.terms)
        return sparse.csc_array((np.concatenate(data), np.concatenate(indices), starts), shape)

    def columns(self, table: Table) -> Iterator[Floats]:
        """The matrix, a column at a time."""
        for j, terms in groupby(self.terms, lambda term: term.variable):
            yield from self._expand(table, j, table.column(j), terms)

    def product(self, table: Table, coefs: Floats) -> Floats:
        """The matrix times `coefs` (terms, or terms x k), without forming it.

        Summed term by term, so a row gives the same bits alone as in any batch.
        """
        total = np.zeros((*coefs.shape[1:], len(table)))
        for column, coef in zip(self.columns(table), coefs, strict=True):
            if coef.any():
                total += np.multiply.outer(coef, column)
        return total.T

    def _expand(
        self, table: Table, j: int, values: Floats, terms: Iterator[Term]
    ) -> Iterator[Floats]:
        absent = np.isnan(values)
        any_absent = absent.any()
        if any_absent and self.missing == "error":
            raise _missing_error(table.variables[j], table.column(j))
        for term in terms:
            if term.kind == "missing":
                yield absent.astype(np.float64)
                continue
            column = values if term.kind == "value" else (values == term.level).astype(np.float64)
            yield np.where(absent, term.fill, column) if any_absent else column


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


def _missing_error(variable: Variable, values: Floats) -> InputError:
    return InputError(
        f"Column {variable.name!r} is missing in {rows(np.isnan(values))}. Set "
        "missing='indicator', fill it in with ChainedImputer, or remove those rows yourself."
    )

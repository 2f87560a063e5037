"""The design matrix of a linear model: a column per number, level and missing-value flag."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError, check_choice
from riskset.core.jit import kernel
from riskset.prepare.table import Table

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
        terms = list(_terms(table, missing, reference))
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
        for run, where, block in self.blocks(table):
            matrix.T[run, where] = block
        return matrix

    def columns(self, table: Table) -> Iterator[Floats]:
        """The matrix, a column at a time."""
        for _, where, block in self.blocks(table):
            if isinstance(where, slice):
                yield from block
            else:
                for values in block:
                    yield np.bincount(where, values, len(table)).astype(np.float64, copy=False)

    def product(self, table: Table, coefs: Floats) -> Floats:
        """The matrix times `coefs` (terms, or terms x k), without forming it.

        Summed term by term, so a row gives the same bits alone as in any batch.
        """
        sets = np.array(coefs.T, np.float64, order="C", ndmin=2)
        if sets.shape[1] != len(self.terms):
            raise ValueError("Each term needs a coefficient.")
        design, used = self, np.flatnonzero(sets.any(axis=0))
        # With nothing in it to fill in or refuse, a column without a coefficient need not be read.
        if 2 * len(used) < len(table.variables) and table.is_finite_matrix():
            used = used[self._fields[2][used]]
            terms = [self.terms[k] for k in used.tolist()]
            table, sets = table.at([term.variable for term in terms]), sets.take(used, axis=1)
            moved = tuple(Term(term.name, j, "value", term.fill) for j, term in enumerate(terms))
            design = Design(moved, self.missing)
        totals = np.zeros((len(sets), len(table)))
        for run, where, block in design.blocks(table):
            for k, total in enumerate(totals):
                total[where] = _add_terms(total[where], block, sets[k, run])
        return totals.T if coefs.ndim > 1 else totals[0]

    def blocks(self, table: Table) -> Iterator[tuple[slice, Ints | slice, Floats]]:
        """Runs of terms, with ascending rows outside which they are 0, and terms x those rows."""
        sources, fills, is_value = self._fields
        for span in table.spans():
            run = slice(bisect_left(sources, span.start), bisect_left(sources, span.stop))
            if run.start == run.stop:
                continue
            where, values = table.stored(span)
            absent = np.isnan(values)
            any_absent = np.count_nonzero(absent) > 0
            if any_absent and self.missing == "error":
                table.refuse_gaps(span[absent.any(axis=1).argmax()])
            if (variable := table.variables[span.start]).kind == "category":
                parts = _level_terms(self.terms[run], values[0], len(variable.levels))
                for k, (own, part) in enumerate(parts, run.start):
                    yield slice(k, k + 1), own, part[None]
            elif any_absent or run.stop - run.start != len(span):
                block = absent[np.subtract(sources[run], span.start)].astype(np.float64)
                block[is_value[run]] = np.where(absent, fills[run][is_value[run], None], values)
                yield run, where, block
            else:
                yield run, where, values

    @cached_property
    def _fields(self) -> tuple[list[int], Floats, Bools]:
        """Each term's variable and fill, and whether it is the variable's own value."""
        fills = np.array([term.fill for term in self.terms])
        is_value = np.array([term.kind == "value" for term in self.terms])
        return [term.variable for term in self.terms], fills, is_value


def _terms(table: Table, missing: str, reference: bool) -> Iterator[Term]:
    n_rows, gaps, totals = len(table), table.tally.gaps.tolist(), table.tally.totals.tolist()
    for j, variable in enumerate(table.variables):
        if variable.kind == "category":
            positions = table.column(j)
            seen = positions[~np.isnan(positions)].astype(np.intp)
            gaps[j] = n_rows - len(seen)
            shares = np.bincount(seen, minlength=len(variable.levels)) / max(len(seen), 1)
            for k in range(reference, len(variable.levels)):
                fill = 0.0 if gaps[j] else float(shares[k])
                yield Term(f"{variable.name}[{variable.levels[k]}]", j, "level", fill, k)
        else:
            yield Term(variable.name, j, "value", totals[j] / max(n_rows - gaps[j], 1))
        if gaps[j]:
            if missing == "error":
                table.refuse_gaps(j)
            yield Term(f"{variable.name}[missing]", j, "missing", 1.0)


@kernel
def _add_terms(total: Floats, block: Floats, coefs: Floats) -> Floats:
    for k in range(len(block)):
        coef = coefs[k]
        if coef != 0:
            for i in range(len(total)):
                total[i] += coef * block[k, i]
    return total


def _level_terms(
    terms: Iterable[Term], positions: Floats, n_levels: int
) -> Iterator[tuple[Ints, Floats]]:
    """For each term of a category, the rows in which it is not 0, and its values there."""
    absent = np.isnan(positions)
    codes = np.where(absent, n_levels, positions).astype(np.uint16)
    ends = np.bincount(codes, minlength=n_levels + 1).cumsum()
    *members, gaps = np.split(np.argsort(codes, kind="stable"), ends[:-1])
    for term in terms:
        own = gaps if term.kind == "missing" else members[term.level]
        if term.kind == "level" and term.fill and len(gaps):
            own = np.union1d(own, gaps)
        yield own, np.where(absent[own], term.fill, 1.0)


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

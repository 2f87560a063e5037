"""The elastic-net path: coefficients at a falling sequence of penalties."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from riskset.core.arrays import Floats, Vector, as_floats, as_weights
from riskset.core.display import Printable, axes, plain
from riskset.core.errors import InputError, listing, warn
from riskset.core.frames import require_columns
from riskset.core.outcome import Outcome, as_outcome, resolve_cause
from riskset.core.roles import as_names
from riskset.models.coxnet.columns import Columns
from riskset.models.coxnet.solver import MAX_ACTIVE, Diverged, Problem, Solver
from riskset.prepare.design import Design
from riskset.prepare.table import Predictors, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELLED = 7


@dataclass(frozen=True, repr=False)
class CoxNetPath(Printable):
    """Solutions from the largest penalty to the smallest.

    Attributes
    ----------
    coefs
        Penalties x `terms`: log hazard ratios per unit of each column.
    deviations
        Each column's standard deviation.
    """

    penalties: Floats
    coefs: Floats
    terms: tuple[str, ...]
    deviations: Floats
    l1_ratio: float

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each coefficient against the penalty. The first to enter are named."""
        ax, drawn = axes(ax), self.penalties > 0
        penalties, coefs = self.penalties[drawn], self.coefs[drawn] * self.deviations
        order = np.argsort(-np.count_nonzero(coefs, axis=0), kind="stable")
        order = order[: np.count_nonzero(coefs.any(axis=0))]
        for j in order[:_LABELLED]:
            ax.plot(penalties, coefs[:, j], label=plain(self.terms[j]), zorder=3)
        ax.plot(penalties, coefs[:, order[_LABELLED:]], color="0.8", linewidth=0.7)
        ax.set(xscale="log", xlabel="Penalty", ylabel="Log hazard ratio per standard deviation")
        if len(order):
            ax.legend(frameon=False)
        return ax

    def _display(self) -> tuple[str, pl.DataFrame]:
        heading = (
            f"Elastic-net Cox path, l1_ratio {self.l1_ratio:g}; "
            f"penalties: {len(self.penalties):,}, terms: {len(self.terms):,}"
        )
        shown = np.unique(np.linspace(0, len(self.penalties) - 1, 12).round().astype(int))
        kept = np.count_nonzero(self.coefs[shown], axis=1)
        return heading, pl.DataFrame({"penalty": self.penalties[shown], "terms_kept": kept})


def coxnet_path(
    X: Predictors,
    y: Outcome,
    l1_ratio: float = 0.9,
    penalties: Vector | None = None,
    standardize: bool | str = True,
    ties: str = "efron",
    *,
    weights: Vector | None = None,
    unpenalized: Collection[str] = (),
    missing: str = "error",
    cause: int | None = None,
    tol: float | None = None,
) -> CoxNetPath:
    """Fit an elastic-net Cox model at many penalties. See `CoxNet` for the shared arguments.

    Each fit minimises `-loglik / n + penalty * (l1_ratio * |b|₁ + (1 - l1_ratio) / 2 * |b|₂²)`,
    where n is the total weight and b the coefficients per standard deviation.

    Parameters
    ----------
    penalties
        In falling order. By default 100, from the smallest that removes every column down to
        1/10,000 of it, or 1/100 if columns outnumber rows.
    """
    table, y = Table.learn(X), as_outcome(y)
    if len(y) != len(table):
        raise InputError(f"X has {len(table):,} rows but y has {len(y):,}. They must match.")
    if np.ndim(l1_ratio):
        raise InputError("A path has one l1_ratio. To choose among several, use CoxNet.")
    (l1_ratio,) = as_l1_ratios(l1_ratio)
    if penalties is not None and (np.diff(penalties := as_penalties(penalties)) > 0).any():
        raise InputError("penalties must be in falling order. Sort them from large to small.")
    design, problem = pose(
        table,
        y,
        as_weights(weights, len(y)),
        resolve_cause(y, cause),
        l1_ratio=l1_ratio,
        standardize=standardize,
        ties=ties,
        unpenalized=unpenalized,
        missing=missing,
        tol=tol,
    )
    solver = Solver(problem, l1_ratio)
    warn_if_unbounded(solver, design)
    if penalties is None:
        span = 1e-2 if len(design.terms) > len(y) else 1e-4
        penalties = solver.largest_penalty * np.geomspace(1, span, 100)
    coefs = follow(solver, penalties)
    return CoxNetPath(
        penalties[: len(coefs)], coefs, tuple(design.names), solver.deviations, l1_ratio
    )


def pose(
    table: Table,
    y: Outcome,
    weights: Floats,
    cause: int,
    *,
    l1_ratio: float,
    standardize: bool | str,
    ties: str,
    unpenalized: Collection[str],
    missing: str,
    tol: float | None,
) -> tuple[Design, Problem]:
    """Check the options, and turn a table into the solver's problem."""
    if standardize not in (True, False, "numbers"):
        raise InputError(f"standardize must be True, False or 'numbers', not {standardize!r}.")
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < 1):
        raise InputError(f"tol must lie between 0 and 1, not {tol!r}.")
    if not weights[y["event"] == cause].any():
        raise InputError(f"y has no event of cause {cause}. Check the event coding.")
    if not isinstance(unpenalized, Collection):
        raise InputError(f"unpenalized must be a list of column names, not {unpenalized!r}.")
    free = as_names(unpenalized)
    require_columns(table.schema.names, free, "X")
    design = _design(table, missing, set(free))
    if l1_ratio == 0 and len(design.terms) > MAX_ACTIVE:
        raise InputError(
            f"Ridge would keep all {len(design.terms):,} columns; the limit is {MAX_ACTIVE:,}. "
            "Use an l1_ratio above 0, or fewer columns."
        )
    sources = [table.variables[term.variable] for term in design.terms]
    penalized = np.array([source.name not in free for source in sources], bool)
    standardized = np.full(len(sources), standardize != False)  # noqa: E712
    if standardize == "numbers":
        standardized[:] = [
            source.kind == "number" and term.kind == "value"
            for source, term in zip(sources, design.terms, strict=True)
        ]
    columns = Columns(table, design)
    if tol is None:  # Small tables get more digits, which cost them next to nothing.
        tol = float(np.clip(columns.n_entries * 1e-12, 1e-8, 1e-5))
    # With a mean weight of 1, `tol` means the same whatever the weights' unit.
    weights = weights / weights[weights > 0].mean()
    return design, Problem(columns, y, weights, cause, ties, penalized, standardized, tol)


def _design(table: Table, missing: str, free: Collection[str]) -> Design:
    """Every level has a column, so that none is favoured, unless one is plainly redundant."""
    design = Design.learn(table, missing, reference=False)
    referenced = [len(source.levels) <= 2 or source.name in free for source in table.variables]
    terms = tuple(
        term
        for term in design.terms
        if not (term.kind == "level" and term.level == 0 and referenced[term.variable])
    )
    return replace(design, terms=terms)


def follow(solver: Solver, penalties: Floats) -> Floats:
    """Penalties x columns. If the path diverges, the solutions up to there and a warning."""
    solutions: list[Floats] = []
    try:
        for solution in solver.follow(penalties):
            solutions.append(solution)
    except Diverged as error:
        report_divergence(error, penalties, len(solutions))
    return np.array(solutions)


def report_divergence(error: Diverged, penalties: Floats, n_solved: int) -> None:
    """Warn that the path stops, or refuse if it never started."""
    problem = f"At a penalty of {penalties[n_solved]:.3g}, {error}."
    if not n_solved:
        raise InputError(f"{problem} Use a larger penalty.") from error
    warn(f"{problem} The path stops at {penalties[n_solved - 1]:.3g}.")


def warn_if_unbounded(solver: Solver, design: Design) -> None:
    if len(solver.unbounded):
        names = listing(design.terms[j].name for j in solver.unbounded)
        warn(
            f"The coefficient of {names} is unbounded, as when a level has no events, so its "
            "size means nothing. Penalise it, or merge that level with another."
        )


def as_l1_ratios(values: Vector | float) -> list[float]:
    ratios = _within(values, 1, "l1_ratio must be from 0 (ridge) to 1 (lasso)")
    return [float(ratio) for ratio in ratios]


def as_penalties(values: Vector | float) -> Floats:
    return _within(values, np.inf, "The penalty must be a number of 0 or more, or None to choose")


def _within(values: Vector | float, most: float, rule: str) -> Floats:
    """One number or several, each from 0 to `most`."""
    with suppress(InputError):
        numbers = as_floats(np.atleast_1d(values), "values")
        if len(numbers) and 0 <= numbers.min() <= numbers.max() <= most:
            return numbers.copy()
    raise InputError(f"{rule}, not {values!r}.")

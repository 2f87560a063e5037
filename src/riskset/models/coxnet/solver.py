"""The penalised fit at one penalty after another, each starting from the last.

The solver chooses the columns to work on, keeps a matrix of their curvature from penalty to
penalty, and checks the columns that it left out. `search` finds the solutions over the others.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from riskset.core.arrays import Bools, Floats, Ints
from riskset.core.errors import InputError
from riskset.core.outcome import Outcome
from riskset.core.risksets import RiskSets
from riskset.models.coxnet.columns import Columns, Singles
from riskset.models.coxnet.curvature import information
from riskset.models.coxnet.search import WorkingSet, search

MAX_ACTIVE = 10_000
"""The most columns that can be in play at one penalty."""

_SCREEN = 0.9
_MAX_MATRICES = 12  # Built for one penalty.
_EXACT = 1e-9  # Without a penalty, only a strict search tells a large effect from an endless one.
_SATURATED = 1e-3  # Of the first residuals' size.
_UNBOUNDED = "some coefficients grow without bound"


class Diverged(Exception):
    """There is no usable solution at this penalty. The message says why."""


@dataclass(frozen=True)
class Problem:
    """Everything that defines a fit except the penalty.

    Attributes
    ----------
    penalized, standardized
        Per column, whether it is penalised, and whether per standard deviation.
    tol
        A step ends the search if it gains less log likelihood than this per non-zero coefficient.
    """

    columns: Columns
    y: Outcome
    weights: Floats
    cause: int
    ties: str
    penalized: Bools
    standardized: Bools
    tol: float

    def risk_sets(self) -> RiskSets:
        return RiskSets(self.y, self.cause, self.weights, ties=self.ties)


class Solver:
    """Follows one problem's solution as the penalty falls.

    It works on columns of standard deviation 1, and on the log likelihood not divided by n.
    A `guide` solves nearly the same problem, as with a tenth more rows, and lends its matrix.
    """

    def __init__(self, problem: Problem, l1_ratio: float, guide: "Solver | None" = None) -> None:
        self.risk_sets = problem.risk_sets()
        self._layout = self.risk_sets.layout()
        self._columns, self._tol, self._guide = problem.columns, problem.tol, guide
        self.deviations = deviations = self._columns.deviations(problem.weights)
        self._usable = deviations > 0
        self._scale = np.divide(1, deviations, out=np.zeros_like(deviations), where=self._usable)
        units = np.where(problem.standardized, 1.0, self._scale) * problem.penalized
        self._l1 = problem.weights.sum() * l1_ratio * units
        self._l2 = problem.weights.sum() * (1 - l1_ratio) * units**2

        # The last point at which the gradient was taken.
        self._coefs = np.zeros(len(deviations))
        null = self.risk_sets.evaluate(np.zeros(len(problem.y)))
        self._loglik, self._residuals = null.loglik, null.gradient
        self._slope = np.zeros(len(deviations))
        self._floor = _SATURATED * np.abs(self._residuals).sum()
        self._work_on(np.empty(0, np.int64), np.empty((0, 0), np.float32))
        self._take_slope(self._outside)

        self.unbounded: Ints = np.empty(0, np.int64)
        if (free := self._usable & ~problem.penalized).any():
            self._start_from(np.flatnonzero(free))
        # Ridge never removes a column, so like glmnet it starts where a trace of lasso would.
        bars = problem.weights.sum() * max(l1_ratio, 1e-3) * units
        ratios = np.abs(self._slope[bars > 0]) / bars[bars > 0]
        self.largest_penalty = float(ratios.max(initial=0.0)) * (1 + 1e-9)
        self._penalty = self.largest_penalty

    def solve(self, penalty: float) -> Floats:
        """The coefficients, on the columns' own scale. Ask for penalties in falling order."""
        return next(self.follow(np.array([penalty], np.float64)))

    def follow(self, penalties: Floats) -> Iterator[Floats]:
        """`solve` for each penalty in turn."""
        while len(penalties):
            while 0 < 2 * penalties[0] < self._penalty and self._l1.any():
                self._advance(np.array([self._penalty / 2]))  # Long strides overshoot.
            count = 1
            if not len(self._outside):  # With no column to check, go on to the next long stride.
                count += int(np.argmax(np.append(2 * penalties[1:] <= penalties[:-1], True)))
            solutions = self._advance(penalties[:count].copy())
            yield from solutions * self._scale
            penalties = penalties[len(solutions) :]

    def prepare(self, penalty: float, followers: Iterable["Solver"]) -> None:
        """As their guide, cover every column that the followers will ask for at `penalty`."""
        wanted = [each._due(each._screen(penalty)) for each in followers]
        self._admit(np.any(wanted, axis=0))

    def _screen(self, penalty: float) -> float:
        """Tibshirani's strong rule: a gradient below this is unlikely to reach `penalty`.

        After a long stride it would admit nearly every column. Those wrongly left out come later.
        """
        return max(2 * penalty - self._penalty, _SCREEN * penalty)

    def _due(self, penalty: float) -> Bools:
        """The columns that are in the model, or whose gradient outweighs `penalty`."""
        return (self._coefs != 0) | (np.abs(self._slope) > penalty * self._l1)

    def _advance(self, penalties: Floats) -> Floats:
        """The solutions at the first penalty or more, admitting every column that they need."""
        self._admit(self._due(self._screen(penalties[0])))
        while True:
            before = self._residuals
            solutions = self._converge(penalties)
            if self._residuals is not before:
                self._take_slope(self._outside)
            if not self._admit(self._due(penalties[0])):
                break
        self._penalty = penalties[len(solutions) - 1]
        if self._penalty == 0 and len(self._still_moving(solutions[-1])) > len(self.unbounded):
            raise Diverged(_UNBOUNDED)
        return solutions

    def _start_from(self, free: Ints) -> None:
        """Fit the unpenalised columns alone."""
        self._cover(free)
        try:
            self.unbounded = self._still_moving(self._converge(np.zeros(1))[0])
        except Diverged as error:
            raise InputError(
                f"The unpenalised columns cannot be fitted: {error}. Penalise more of them."
            ) from error
        self._take_slope(self._outside)

    def _still_moving(self, solution: Floats) -> Ints:
        """The columns whose last step was long although it gained nothing."""
        units = np.where(self._columns.is_flag, self._scale, 1.0)
        return np.flatnonzero(np.abs(solution - self._coefs) * units > 0.1)

    def _admit(self, due: Bools) -> bool:
        """Make sure that the matrix covers the columns `due`. Whether it had to change."""
        if not due[self._outside].any():
            return False
        due = due | (self._coefs != 0)
        if self._guide is not None and not due[self._guide._outside].any():
            self._borrow(self._guide)
            return True
        if (needed := int(np.count_nonzero(due))) > MAX_ACTIVE:
            raise Diverged(f"more than {MAX_ACTIVE:,} columns are in play")
        # Those next in line come too, so that the matrix is rebuilt only a few times.
        ranked = (self._l1 > 0) & ~due
        claims = np.divide(np.abs(self._slope), self._l1, np.full(len(due), np.inf), where=ranked)
        usable = np.flatnonzero(self._usable)
        spare = 60 + min(2 * needed, self._columns.n_rows // 10)  # Few rows make rebuilding cheap.
        count = min(needed + spare, MAX_ACTIVE)
        if count > 0.7 * len(usable) and len(usable) <= MAX_ACTIVE:
            count = len(usable)
        self._cover(usable[np.argsort(-claims[usable], kind="stable")[:count]])
        return True

    def _cover(self, chosen: Ints) -> None:
        """Build the matrix afresh, for the chosen columns."""
        which = chosen[np.lexsort((chosen, ~self._columns.is_flag[chosen]))]
        scale = self._scale[which]
        fit = self.risk_sets.evaluate(self._columns.product(which, self._coefs[which] * scale))
        if not np.isfinite(fit.inverse).all():  # Some risk set's total has underflowed.
            raise Diverged(_UNBOUNDED)
        self._work_on(which, information(self._columns, which, scale, self.risk_sets, fit))

    def _borrow(self, guide: "Solver") -> None:
        kept = np.flatnonzero(self._usable[guide._work.which])
        share = self.risk_sets.event_weights.sum() / guide.risk_sets.event_weights.sum()
        hessian = guide._work.hessian.take(kept, axis=0).take(kept, axis=1)
        self._work_on(guide._work.which[kept], hessian * np.float32(share))

    def _work_on(self, which: Ints, hessian: Singles) -> None:
        parts = self._scale, self._l1, self._l2, self._coefs, self._slope
        self._work = WorkingSet(which, hessian, *(part[which] for part in parts))
        self._wasted = 0.0  # The passes that a fresh matrix might have saved.
        outside = self._usable.copy()
        outside[which] = False
        self._outside = np.flatnonzero(outside)

    def _converge(self, penalties: Floats) -> Floats:
        """The solutions over the working columns, for as many penalties as one matrix lasts."""
        data = self._columns.runs, self._layout
        tol = self._tol if penalties[0] else _EXACT
        for _ in range(_MAX_MATRICES):
            work = self._work
            # Roughly the passes that a fresh matrix costs, in arithmetic and in Python.
            patience = (
                8 + len(work.which) / 30 + 30_000 / max(self._columns.n_rows, 500) - self._wasted
            )
            found, self._loglik, self._residuals, wasted = search(
                *data, work, self._loglik, self._residuals, penalties, tol, patience, self._floor
            )
            self._coefs[work.which], self._slope[work.which] = work.coefs, work.slope
            self._wasted += wasted
            if len(found):
                solutions = np.zeros((len(found), len(self._coefs)))
                solutions[:, work.which] = found
                return solutions
            if np.abs(self._residuals).sum() < self._floor:
                raise Diverged(_UNBOUNDED)
            self._cover(work.which)
        raise Diverged("the fit does not converge")

    def _take_slope(self, which: Ints) -> None:
        self._slope[which] = -self._columns.dots(which, self._residuals) * self._scale[which]
